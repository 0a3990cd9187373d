//! The processes of someone else's cgroup, and of those below it. tracer only ever reads such a cgroup.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, statfs};

use super::hierarchy::all_pids;
use crate::host::helper;

/// How soon a process that is moved into the cgroup is found, unless it calls `exec` first.
pub const POLL_PERIOD: Duration = Duration::from_millis(200);
const ROOT_INODE: u64 = 1;

#[derive(Clone)]
pub struct Members {
    pub path: PathBuf,
    /// BPF finds the cgroup through this.
    pub folder: Arc<File>,
}

impl Members {
    /// `given` is the cgroup's folder, or its path inside a hierarchy.
    pub fn open(given: &Path) -> Result<Self> {
        let inside = given.strip_prefix("/").unwrap_or(given);
        let mut places = [given.to_owned()].into_iter().chain(mounts()?.into_iter().map(|mount| mount.join(inside)));
        let path = places.find(|path| is_cgroup(path)).with_context(|| {
            format!("{} is no cgroup; `cat /proc/PID/cgroup` shows a process's own", given.display())
        })?;
        let path = path.canonicalize()?;
        let folder = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(
            folder.metadata()?.ino() != ROOT_INODE,
            "{} holds every process on the machine; name the cgroup of one container or service",
            path.display()
        );
        let members = Self { path, folder: Arc::new(folder) };
        let fix = "from a container, tracer needs the host's pid namespace (--pid=host) or the target's own";
        ensure!(!all_pids(&members.path).contains(&0), "{} has processes that are hidden here; {fix}", given.display());
        ensure!(!members.pids().is_empty(), "{} has no process that tracer can see; {fix}", given.display());
        Ok(members)
    }

    /// Empty once the cgroup is gone. tracer is left out, since it may run in the same container.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids = all_pids(&self.path);
        pids.retain(|&pid| pid != 0 && !helper::is_own(pid));
        pids.sort_unstable();
        pids.dedup();
        pids
    }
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
