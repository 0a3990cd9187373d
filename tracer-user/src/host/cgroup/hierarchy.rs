//! Reading the cgroup file system, in either version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::process::Process;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    One,
    Two,
}

impl Version {
    pub fn limit_file(self) -> &'static str {
        if self == Self::One { "memory.limit_in_bytes" } else { "memory.max" }
    }
}

/// Where a process is in the hierarchy that has the memory controller.
pub struct Home {
    pub version: Version,
    pub folder: PathBuf,
    pub(super) mount: PathBuf,
}

impl Home {
    pub fn of(process: &Process) -> Result<Self> {
        let memberships = process.cgroups()?.0;
        let in_one = memberships.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
        let in_two = memberships.iter().find(|group| group.hierarchy == 0);
        let version = if in_one.is_some() { Version::One } else { Version::Two };
        let own = in_one.or(in_two).context("this system has no memory cgroups")?;
        let among = |viewer: &Process, root: &Path| {
            viewer.mountinfo().ok()?.into_iter().find_map(|mount| {
                let right_kind = match version {
                    Version::One => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
                    Version::Two => mount.fs_type == "cgroup2",
                };
                // A container may have only its own part of the hierarchy mounted.
                let inside = Path::new(&own.pathname).strip_prefix(&mount.root).ok();
                let inside = inside.filter(|inside| right_kind && !inside.starts_with(".."))?;
                let mount = root.join(mount.mount_point.strip_prefix("/").ok()?);
                Some(Self { version, folder: mount.iter().chain(inside).collect(), mount })
            })
        };
        // From a container beside the process's, only its own mount shows its cgroup. With a user namespace of its
        // own, it could have mounted anything over the files there.
        let users = |process: &Process| Path::new(&format!("/proc/{}/ns/user", process.pid)).read_link().ok();
        let (myself, root) = (Process::myself()?, format!("/proc/{}/root", process.pid));
        let found = among(&myself, "/".as_ref())
            .or_else(|| among(process, root.as_ref()).filter(|_| users(process) == users(&myself)));
        found.context("the memory cgroup's file system is not mounted")
    }

    /// `None` unless the folder, which need not exist, is in the hierarchy that has the memory controller.
    pub fn at(folder: &Path) -> Option<Self> {
        let mounts = Process::myself().ok()?.mountinfo().ok()?.into_iter();
        let mount =
            mounts.filter(|mount| folder.starts_with(&mount.mount_point)).max_by_key(|it| it.mount_point.clone())?;
        let version = match mount.fs_type.as_str() {
            "cgroup" if mount.super_options.contains_key("memory") => Version::One,
            "cgroup2" if read(&mount.mount_point, "cgroup.controllers").contains("memory") => Version::Two,
            _ => return None,
        };
        Some(Self { version, folder: folder.into(), mount: mount.mount_point })
    }

    /// The tightest of its own limit and those above it.
    pub fn limit_bytes(&self) -> Option<u64> {
        // Version 1 has a huge number for no limit.
        self.lineage()
            .filter_map(|folder| number(folder, self.version.limit_file()))
            .filter(|&bytes| bytes < 1 << 62)
            .min()
    }

    /// The folder, and those above it as far as they are mounted.
    pub fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount))
    }
}

/// Empty if the cgroup has no such file.
pub fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap_or_default()
}

pub fn number(folder: &Path, file: &str) -> Option<u64> {
    read(folder, file).trim().parse().ok()
}

/// From the text of a file that has a name and a number on each line.
pub fn entry(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// `None` for a cgroup without the memory controller.
pub fn oom_kills(version: Version, folder: &Path) -> Option<u64> {
    let events = read(folder, if version == Version::One { "memory.oom_control" } else { "memory.events" });
    entry(&events, "oom_kill")
}

/// The kernel lists a process that has no pid in tracer's namespace as 0, or leaves it out.
pub fn own_pids(folder: &Path) -> Vec<u32> {
    read(folder, "cgroup.procs").lines().filter_map(|line| line.parse().ok()).collect()
}

/// Likewise, with the processes of the cgroups below it.
pub fn all_pids(folder: &Path) -> Vec<u32> {
    with_all_below(folder).iter().flat_map(|folder| own_pids(folder)).collect()
}

/// Each folder comes just before those inside it.
pub fn with_all_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    [folder.to_owned()].into_iter().chain(below.flat_map(|entry| with_all_below(&entry.path()))).collect()
}
