//! The shared memory that running processes keep, whether or not they have its pages mapped.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustc_hash::FxHashMap;
use tracer_ebpf::record::TMPFS_MAGIC;

use super::maps;
use crate::event::SharingEvent;
use crate::host::file::Identity;

fn in_memory(handle: &Path) -> Option<Metadata> {
    rustix::fs::statfs(handle).ok().filter(|system| system.f_type as u32 == TMPFS_MAGIC)?;
    handle.metadata().ok().filter(Metadata::is_file)
}

/// Each object that one of these threads maps as shared, or has open while it has no name, in full and once.
pub fn kept_shmem(threads: impl IntoIterator<Item = u32>) -> SharingEvent {
    let mut sizes = FxHashMap::default();
    for thread in threads {
        let links = std::fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten();
        let is_nameless =
            |link: &Path| link.read_link().is_ok_and(|path| path.to_string_lossy().ends_with(" (deleted)"));
        let open = links.map(|link| link.path()).filter(|link| is_nameless(link)).filter_map(|link| in_memory(&link));
        let mapped = maps::shared_handles(thread).into_iter();
        let mapped = mapped.filter_map(|handles| handles.iter().find_map(|handle| in_memory(handle)));
        sizes.extend(open.chain(mapped).map(|file| (Identity::of(&file), file.blocks() * 512)));
    }
    SharingEvent::Found { shmem_bytes: sizes.values().sum() }
}
