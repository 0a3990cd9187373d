//! How many inodes are in use on the file systems that live in memory.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use tracer_ebpf::record::TMPFS_MAGIC;

/// Fewer new inodes than this take too little memory to count.
const NOTABLE: u64 = 256;

/// The kernel does not say who has made an inode. The tree has no more than it has made anywhere, and no more than the
/// file systems have gained.
pub struct Inodes {
    /// The fewest that each device has had.
    before: FxHashMap<String, u64>,
    reported: u64,
}

/// On each tmpfs that tracer or this process can see.
fn in_use(pid: Option<u32>) -> FxHashMap<String, u64> {
    let mut used = FxHashMap::default();
    for pid in pid.into_iter().chain([std::process::id()]) {
        let mounts = procfs::process::Process::new(pid as i32).and_then(|process| process.mountinfo());
        for mount in mounts.into_iter().flatten().filter(|mount| mount.fs_type == "tmpfs") {
            let mut path = PathBuf::from(format!("/proc/{pid}/root"));
            path.as_mut_os_string().push(mount.mount_point);
            let found = rustix::fs::statfs(path).ok().filter(|found| found.f_type as u32 == TMPFS_MAGIC);
            used.extend(found.map(|found| (mount.majmin, found.f_files.saturating_sub(found.f_ffree))));
        }
    }
    used
}

impl Inodes {
    /// `pid` is a process of the tree, if that is running already.
    pub fn start(pid: Option<u32>) -> Self {
        Self { before: in_use(pid), reported: 0 }
    }

    /// How many the tree has now, if that has changed. `made` is the number of its calls that may have made one.
    pub fn recount(&mut self, made: u64, pid: Option<u32>) -> Option<u64> {
        if made < NOTABLE {
            return None;
        }
        // A job may first delete what its last run has left.
        let gained = |(device, now): (String, u64)| {
            now - *self.before.entry(device).and_modify(|least| *least = now.min(*least)).or_default()
        };
        let count = in_use(pid).into_iter().map(gained).sum::<u64>().min(made);
        (std::mem::replace(&mut self.reported, count) != count).then_some(count)
    }
}
