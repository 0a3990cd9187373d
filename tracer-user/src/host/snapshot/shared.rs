//! The shared memory that running processes keep, whether or not they have its pages mapped.

use std::cell::LazyCell;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::LockType;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{SeekFrom, seek};
use tracer_ebpf::record::{HUGETLBFS_MAGIC, TMPFS_MAGIC};

use super::maps::{self, SharedMapping};
use super::proportions::summed_proportions;
use crate::event::{Doubt, Span};
use crate::host::description::{Description, without_deletion_mark};
use crate::host::file::{Identity, handle, reopen};

/// Less than this, where it cannot be measured, is no reason to doubt the footprint.
const NOTABLE_BYTES: u64 = 1 << 20;

pub struct Kept {
    /// The first that was found to keep it.
    pub thread: u32,
    pub file: Description,
    pub handle: File,
    pub bytes: u64,
    /// Opening it would break a lease, and the signal for that kills a holder who does not expect one.
    may_have_lease: bool,
}

impl Kept {
    pub fn is_hugetlb(&self) -> bool {
        self.file.file_system == HUGETLBFS_MAGIC
    }

    /// The offsets that are known to have pages. Those that `fallocate` has made and nothing has touched do not show.
    pub fn filled(self) -> Vec<Span> {
        let Some(file) = (!self.may_have_lease).then(|| reopen(self.handle).ok()).flatten() else { return Vec::new() };
        let run_from = |offset| {
            let start = seek(&file, SeekFrom::Data(offset)).ok()?;
            Some(start..seek(&file, SeekFrom::Hole(start)).ok()?.max(start + 1))
        };
        std::iter::successors(run_from(0), |run| run_from(run.end)).collect()
    }
}

/// The numbers of the inodes that have a lease, on any device. `None` if they are not known.
fn leases() -> Option<FxHashSet<u64>> {
    let locks = procfs::locks().ok()?.into_iter();
    Some(locks.filter(|lock| matches!(lock.lock_type, LockType::Other(_))).map(|lock| lock.inode).collect())
}

/// The files that a thread has open and that have no name, as a memfd has none.
fn nameless(thread: u32) -> impl Iterator<Item = (Description, Vec<PathBuf>, u64)> {
    let links = std::fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten();
    let is_nameless = |link: &Path| link.read_link().is_ok_and(|path| without_deletion_mark(&path) != path);
    let links = links.map(|link| link.path()).filter(move |link| is_nameless(link));
    links.filter_map(|link| Some((Description::of_link(&link)?, vec![link], 0)))
}

/// Shows `each` every object that one of these threads maps as shared, or has open while it has no name, once.
pub fn kept_shmem(threads: &[u32], mut each: impl FnMut(Kept)) -> Option<Doubt> {
    let (mut seen, mut hidden, leases) = (FxHashSet::default(), FxHashMap::default(), LazyCell::new(leases));
    for &thread in threads {
        let mapped = maps::shared(thread).into_iter();
        let mapped = mapped.map(|SharedMapping { file, handles, bytes }| (file, handles.into(), bytes));
        let in_memory = |(file, ..): &(Description, _, _)| {
            [TMPFS_MAGIC, HUGETLBFS_MAGIC].contains(&file.file_system) && file.device.is_none()
        };
        for (file, handles, mapped_bytes) in mapped.chain(nameless(thread)).filter(in_memory) {
            let open = |path: &PathBuf| {
                let handle = handle(path).ok()?;
                Some((handle.metadata().ok().filter(|found| found.is_file() && found.ino() == file.inode)?, handle))
            };
            match handles.iter().find_map(open) {
                Some((found, handle)) if seen.insert(Identity::of(&found)) => {
                    let may_have_lease = leases.as_ref().is_none_or(|leases| leases.contains(&file.inode));
                    each(Kept { thread, file, handle, bytes: found.blocks() * 512, may_have_lease });
                }
                Some(_) => {}
                // The mapping has gone meanwhile.
                None if handles[0].symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) => {}
                None => drop(hidden.insert(file.inode, mapped_bytes)),
            }
        }
    }
    let hidden: u64 = hidden.values().sum();
    let is_notable = |mapped| hidden >= mapped + NOTABLE_BYTES;
    (is_notable(0) && is_notable(summed_proportions(threads.iter().copied()).own_shmem_bytes))
        .then_some(Doubt::SharedHidden)
}
