//! Reading the limit and the usage of the memory cgroup that the targets have to themselves.

use std::path::Path;

use procfs::process::Process;

use super::hierarchy::{Home, Version, all_pids, entry, number, read};
use crate::event::CgroupReading;

pub struct Meter {
    home: Home,
    /// The kernel's own peak at the first reading. It is from before the trace for as long as it stays the same.
    earlier_peak: Option<Option<u64>>,
}

impl Meter {
    /// For a cgroup's own folder, which need not exist.
    pub fn at(folder: &Path) -> Option<Self> {
        Home::at(folder).map(|home| Self { home, earlier_peak: None })
    }

    /// For the cgroup of `pid`, if it has no other processes than `targets` lists.
    pub fn around(pid: u32, targets: impl FnOnce() -> Vec<u32>) -> Option<Self> {
        let home = Home::of(&Process::new(pid as i32).ok()?).ok()?;
        // Its own list comes first, so that a fork in between is no stranger. Nor is a process that has ended since.
        let (members, targets) = (all_pids(&home.folder), targets());
        let is_stranger = |&pid: &u32| pid == 0 || (!targets.contains(&pid) && Process::new(pid as i32).is_ok());
        (!members.iter().any(is_stranger)).then_some(Self { home, earlier_peak: None })
    }

    /// `None` while there is no such cgroup, or it has no memory controller.
    pub fn read(&mut self) -> Option<CgroupReading> {
        let Home { version, folder, .. } = &self.home;
        let [usage, peak, file, shmem] = match version {
            Version::One => ["memory.usage_in_bytes", "memory.max_usage_in_bytes", "total_cache", "total_shmem"],
            Version::Two => ["memory.current", "memory.peak", "file", "shmem"],
        };
        let peak = number(folder, peak);
        let is_new_peak = *self.earlier_peak.get_or_insert(peak) != peak;
        let (usage_bytes, stat) = (number(folder, usage)?, read(folder, "memory.stat"));
        let kernel_bytes = match version {
            Version::One => number(folder, "memory.kmem.usage_in_bytes").unwrap_or(0),
            Version::Two => ["kernel", "sock"].into_iter().filter_map(|name| entry(&stat, name)).sum(),
        };
        Some(CgroupReading {
            path: folder.to_string_lossy().into(),
            usage_bytes,
            highest_bytes: peak.filter(|_| is_new_peak).unwrap_or(0).max(usage_bytes),
            limit_bytes: self.home.limit_bytes(),
            file_bytes: entry(&stat, file)?,
            shmem_bytes: entry(&stat, shmem)?,
            kernel_bytes,
        })
        // A cgroup that was removed meanwhile would seem to have no limit.
        .filter(|_| folder.exists())
    }
}
