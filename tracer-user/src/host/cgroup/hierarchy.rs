//! Reading the cgroup file system, in either version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs::process::Process;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    One,
    Two,
}

/// Where a process is in the hierarchy that has the memory controller.
pub struct Home {
    pub version: Version,
    pub folder: PathBuf,
    mount: PathBuf,
}

impl Home {
    pub fn of(process: &Process) -> Result<Self> {
        let memberships = process.cgroups()?.0;
        let in_one = memberships.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
        let in_two = memberships.iter().find(|group| group.hierarchy == 0);
        let version = if in_one.is_some() { Version::One } else { Version::Two };
        let own = in_one.or(in_two).context("this system has no memory cgroups")?;
        let found = Process::myself()?.mountinfo()?.into_iter().find_map(|mount| {
            let right_kind = match version {
                Version::One => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
                Version::Two => mount.fs_type == "cgroup2",
            };
            // A container may have only its own part of the hierarchy mounted.
            let inside = Path::new(&own.pathname).strip_prefix(&mount.root).ok().filter(|_| right_kind)?;
            Some(Self { version, folder: mount.mount_point.join(inside), mount: mount.mount_point })
        });
        found.context("the memory cgroup's file system is not mounted")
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

/// `None` for a cgroup without the memory controller.
pub fn oom_kills(version: Version, folder: &Path) -> Option<u64> {
    let events = read(folder, if version == Version::One { "memory.oom_control" } else { "memory.events" });
    events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// The kernel lists a process that has no pid in tracer's namespace as 0, or leaves it out.
pub fn own_pids(folder: &Path) -> Vec<u32> {
    read(folder, "cgroup.procs").lines().filter_map(|line| line.parse().ok()).collect()
}

/// Likewise, with the processes of the cgroups below it.
pub fn all_pids(folder: &Path) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    own_pids(folder).into_iter().chain(below.flat_map(|entry| all_pids(&entry.path()))).collect()
}
