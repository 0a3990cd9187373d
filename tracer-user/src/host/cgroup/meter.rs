//! Reading the limit and the usage of the memory cgroup that the targets have to themselves.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use super::hierarchy::{Home, Version, all_pids, entry, number, oom_kills, read, with_all_below};
use crate::event::CgroupReading;

pub struct Meter {
    home: Home,
    /// The inode of the cgroup at the latest reading, and its count of kills.
    latest: Option<(u64, u64)>,
    oom_kills: u64,
    /// The kernel's own peak at the first reading. It is from before the trace for as long as it stays the same.
    earlier_peak: Option<u64>,
}

fn peak_file(version: Version) -> &'static str {
    if version == Version::One { "memory.max_usage_in_bytes" } else { "memory.peak" }
}

/// The sum of an entry of `memory.stat` over the lowest of these cgroups. The one above them can be two seconds late
/// with what happens in them.
fn sum_of_lowest(folders: &[PathBuf], name: &str) -> u64 {
    let counted = folders.iter().filter_map(|folder| Some((folder, entry(&read(folder, "memory.stat"), name)?)));
    let counted = Vec::from_iter(counted);
    let is_lowest = |&at: &usize| counted.get(at + 1).is_none_or(|(next, _)| !next.starts_with(counted[at].0));
    (0..counted.len()).filter(is_lowest).map(|at| counted[at].1).sum()
}

impl Meter {
    fn new(home: Home) -> Self {
        let mut meter = Self { home, latest: None, oom_kills: 0, earlier_peak: None };
        meter.read();
        Self { oom_kills: 0, earlier_peak: number(&meter.home.folder, peak_file(meter.home.version)), ..meter }
    }

    /// For a cgroup's own folder, which need not exist.
    pub fn at(folder: &Path) -> Option<Self> {
        Home::at(folder).map(Self::new)
    }

    /// For the cgroup of `pid`, if it has no other processes than `targets` lists.
    pub fn around(pid: u32, targets: impl FnOnce() -> Vec<u32>) -> Option<Self> {
        let home = Home::of(&Process::new(pid as i32).ok()?).ok()?;
        // Its own list comes first, so that a fork in between is no stranger. Nor is a process that has ended since.
        let (members, targets) = (all_pids(&home.folder), targets());
        let is_stranger = |&pid: &u32| pid == 0 || (!targets.contains(&pid) && Process::new(pid as i32).is_ok());
        (!members.iter().any(is_stranger)).then(|| Self::new(home))
    }

    pub fn folder(&self) -> &Path {
        &self.home.folder
    }

    /// `None` while there is no such cgroup, or it has no memory controller.
    pub fn read(&mut self) -> Option<CgroupReading> {
        let Home { version, folder, .. } = &self.home;
        let [usage, file, shmem, inactive] = match version {
            Version::One => ["memory.usage_in_bytes", "total_cache", "total_shmem", "total_inactive_file"],
            Version::Two => ["memory.current", "file", "shmem", "inactive_file"],
        };
        let (inode, peak) = (folder.metadata().ok()?.ino(), number(folder, peak_file(*version)));
        let (usage_bytes, stat) = (number(folder, usage)?, read(folder, "memory.stat"));
        let (all, shmem_bytes) = (with_all_below(folder), entry(&stat, shmem)?);
        let late_bytes = sum_of_lowest(&all[1..], shmem).saturating_sub(shmem_bytes);
        let kills_in = |folder: &PathBuf| oom_kills(*version, folder).unwrap_or(0);
        let (kernel_bytes, kills) = match version {
            // It counts a kill only in the victim's own cgroup.
            Version::One => (number(folder, "memory.kmem.usage_in_bytes").unwrap_or(0), all.iter().map(kills_in).sum()),
            Version::Two => {
                (["kernel", "sock"].into_iter().filter_map(|name| entry(&stat, name)).sum(), kills_in(folder))
            }
        };
        let limit_bytes = self.home.limit_bytes();
        // What was read may be of a cgroup that has gone meanwhile, and then has no limit.
        folder.metadata().ok().filter(|now| now.ino() == inode)?;
        let before = self.latest.replace((inode, kills)).filter(|&(same, _)| same == inode);
        self.oom_kills += kills.saturating_sub(before.map_or(0, |(_, kills)| kills));
        Some(CgroupReading {
            path: folder.to_string_lossy().into(),
            limit_bytes,
            usage_bytes,
            highest_bytes: peak.filter(|_| peak != self.earlier_peak).unwrap_or(0).max(usage_bytes),
            file_bytes: entry(&stat, file)? + late_bytes,
            shmem_bytes: shmem_bytes + late_bytes,
            inactive_file_bytes: entry(&stat, inactive)?,
            kernel_bytes,
            oom_kills: self.oom_kills,
            has_killed: kills > 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_files_are_counted_though_the_cgroups_above_them_are_late() {
        let mount = tempfile::tempdir().unwrap();
        for (name, bytes) in [("", 1), ("pod", 4320), ("pod/web", 300), ("pod/web2", 4000), ("pod2", 50_000)] {
            let folder = mount.path().join(name);
            std::fs::create_dir_all(folder.join("without the controller")).unwrap();
            std::fs::write(folder.join("memory.current"), "99999\n").unwrap();
            let stat = format!("file {}\nshmem_thp 7\nshmem {bytes}\ninactive_file 0\n", bytes + 9);
            std::fs::write(folder.join("memory.stat"), stat).unwrap();
        }
        let shmem_bytes = |name| {
            let home = Home { version: Version::Two, folder: mount.path().join(name), mount: mount.path().into() };
            let reading = Meter::new(home).read().unwrap();
            assert_eq!(reading.file_bytes - reading.shmem_bytes, 9, "the files on disk");
            reading.shmem_bytes
        };
        assert_eq!(["", "pod", "pod2"].map(shmem_bytes), [54_300, 4320, 50_000]);
    }
}
