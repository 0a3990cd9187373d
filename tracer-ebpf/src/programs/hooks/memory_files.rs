//! The sizes of the memory files that the tree writes.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::{SharedFile, TMPFS_MAGIC, class, kind};

use crate::base::failure::{self, Failure};
use crate::base::kernel::{field, now};
use crate::base::shared::{Word, find};
use crate::base::{file, ring};

/// File ids, by the address of each file's `address_space`.
#[map]
static SHARED_FILES: HashMap<u64, Word> = HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

/// Reports the size of a file that the current thread has written to, if the file lives in memory.
#[inline(always)]
pub fn note_write(descriptor: u64, space: u32) {
    let file = file::of_descriptor(descriptor);
    let inode = field!(file, file_inode);
    if field!(field!(inode, inode_sb), sb_magic, u32) != TMPFS_MAGIC {
        return;
    }
    let mapping = field!(inode, inode_mapping);
    // Device nodes live on a tmpfs too, and have no pages.
    let pages = field!(mapping, mapping_pages);
    if pages == 0 {
        return;
    }
    let id = file::announce(file, false);
    if find(&SHARED_FILES, mapping).is_some_and(|known| known.get() == id)
        || failure::unless(SHARED_FILES.insert(mapping, Word::new(id), 0).is_ok(), Failure::FilesFull)
    {
        send_size(id, space, pages);
    }
}

#[btf_tracepoint(function = "mm_filemap_delete_from_page_cache")]
pub fn page_cache_delete(context: BtfTracePointContext) {
    let mapping = field!(context.arg::<u64>(0), folio_mapping);
    let Some(id) = find(&SHARED_FILES, mapping).map(Word::get) else { return };
    // The count falls only after the batch that this page is part of, and a batch holds up to 31 folios.
    // A remainder that small counts as gone; the next write brings the file back.
    let mut pages = field!(mapping, mapping_pages);
    if pages <= 32 {
        pages = 0;
        let _ = SHARED_FILES.remove(mapping);
    }
    send_size(id, 0, pages);
}

#[inline(always)]
fn send_size(file: u64, space: u32, pages: u64) {
    ring::send(class::LEVELS, kind::SHARED_FILE, 0, space, |header| SharedFile { header, time: now(), file, pages });
}
