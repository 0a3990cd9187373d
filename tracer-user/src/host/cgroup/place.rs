//! Finding the folder of someone else's cgroup.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, statfs};

use super::hierarchy::{Home, with_all_below};

const ROOT_INODE: u64 = 1;

pub struct Place {
    pub path: PathBuf,
    /// BPF finds the cgroup through this folder: its own, or one above it that stays when it is removed.
    pub anchor: File,
    /// The path from there.
    pub below_anchor: PathBuf,
}

impl Place {
    /// `given` is the cgroup's folder, or its path inside a hierarchy. One that is followed need not exist.
    pub fn open(given: &Path, follows: bool) -> Result<Self> {
        let (shown, inside) = (given.display(), given.strip_prefix("/").unwrap_or(given));
        let in_mounts = mounts()?.into_iter().map(|mount| mount.join(inside));
        let places = Vec::from_iter([given.to_owned()].into_iter().chain(in_mounts));
        let found = places.iter().find(|path| is_cgroup(path)).map(|path| path.canonicalize()).transpose()?;
        let path = found.or_else(|| likeliest(&places).filter(|_| follows && !given.exists())).with_context(|| {
            let wait = if follows { "" } else { ", and --follow waits for one that is yet to be made" };
            format!("{shown} is no cgroup; `cat /proc/PID/cgroup` shows a process's own{wait}")
        })?;
        ensure!(
            !path.metadata().is_ok_and(|folder| folder.ino() == ROOT_INODE),
            "{} holds every process on the machine; name the cgroup of one container or service",
            path.display()
        );
        let anchor = path.ancestors().filter(|folder| follows && is_cgroup(folder)).last().unwrap_or(&path);
        let folder = File::open(anchor).with_context(|| format!("cannot open {}", anchor.display()))?;
        let below_anchor = path.strip_prefix(anchor)?.to_owned();
        Ok(Self { path, anchor: folder, below_anchor })
    }
}

/// The folder of every cgroup in the hierarchy that has the memory controller, each before those below it.
pub fn all() -> Vec<PathBuf> {
    let mounts = mounts().unwrap_or_default();
    let mount = mounts.iter().find(|mount| Home::at(mount).is_some()).or(mounts.first());
    mount.map(|mount| with_all_below(mount)).unwrap_or_default()
}

/// Where a cgroup that does not exist will be: at the place of which least is missing, and best with the memory controller.
fn likeliest(places: &[PathBuf]) -> Option<PathBuf> {
    let resolve = |place: &PathBuf| {
        let existing = place.ancestors().find(|folder| folder.exists()).filter(|folder| is_cgroup(folder))?;
        let missing = place.strip_prefix(existing).ok()?;
        let is_plain = missing.components().all(|name| matches!(name, Component::Normal(_)));
        let path = PathBuf::from_iter(existing.canonicalize().ok().filter(|_| is_plain)?.iter().chain(missing));
        Some(((missing.iter().count(), Home::at(&path).is_none()), path))
    };
    places.iter().filter_map(resolve).min_by_key(|&(rank, _)| rank).map(|(_, path)| path)
}

fn is_cgroup(path: &Path) -> bool {
    path.is_dir()
        && statfs(path).is_ok_and(|found| [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&found.filesystem_type()))
}

/// The unified hierarchy first, and then the others.
fn mounts() -> Result<Vec<PathBuf>> {
    let mut mounts = procfs::process::Process::myself()?.mountinfo()?.0;
    mounts.retain(|mount| mount.fs_type.starts_with("cgroup"));
    mounts.sort_by_key(|mount| (mount.fs_type != "cgroup2", !mount.super_options.contains_key("memory")));
    Ok(mounts.into_iter().map(|mount| mount.mount_point).collect())
}
