//! The sizes of the memory files that the tree writes or maps.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::{SharedFile, TMPFS_MAGIC, class, kind};

use crate::base::failure::{self, Failure};
use crate::base::kernel::{field, now};
use crate::base::shared::{Word, find};
use crate::base::{file, ring};
use crate::tree::charge;

/// Each file's id and its pages as last reported, by the address of its `address_space`.
#[map]
static SHARED_FILES: HashMap<u64, [Word; 2]> = HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

/// The `address_space` of a file that lives in memory. Device nodes live on a tmpfs too.
#[inline(always)]
fn pages_of(file: u64) -> Option<u64> {
    let inode = field!(file, file_inode);
    let is_in_memory = field!(field!(inode, inode_sb), sb_magic, u32) == TMPFS_MAGIC;
    (is_in_memory && field!(inode, inode_rdev, u32) == 0).then(|| field!(inode, inode_mapping))
}

/// Whether the current task's descriptor is of a memory file whose size is news.
#[inline(never)]
pub fn has_changed(descriptor: u64) -> bool {
    pages_of(file::of_descriptor(descriptor)).is_some_and(|mapping| {
        field!(mapping, mapping_pages) != find(&SHARED_FILES, mapping).map_or(0, |[_, pages]| pages.get())
    })
}

/// If the file lives in memory, this returns its pages with those that are being added, and reports under `id` when it
/// shrinks.
#[inline(always)]
pub fn follow(file: u64, id: u64, added_pages: u64) -> Option<u64> {
    let mapping = pages_of(file)?;
    let pages = field!(mapping, mapping_pages) + added_pages;
    match find(&SHARED_FILES, mapping) {
        Some(known) => known.iter().zip([id, pages]).for_each(|(word, value)| word.set(value)),
        None => {
            failure::unless(SHARED_FILES.insert(mapping, [id, pages].map(Word::new), 0).is_ok(), Failure::FilesFull)
                .then_some(())?
        }
    }
    Some(pages)
}

#[btf_tracepoint(function = "mm_filemap_delete_from_page_cache")]
pub fn page_cache_delete(context: BtfTracePointContext) {
    let mapping = field!(context.arg::<u64>(0), folio_mapping);
    let Some([id, reported]) = find(&SHARED_FILES, mapping) else { return };
    // The count falls only after the batch that this page is part of, and a batch holds up to 31 folios.
    // A remainder that small counts as gone; the next write brings the file back.
    let (file, mut pages) = (id.get(), field!(mapping, mapping_pages));
    if pages <= 32 {
        pages = 0;
        let _ = SHARED_FILES.remove(mapping);
    } else if reported.replace(pages) == pages {
        return;
    }
    let is_outsider = u8::from(charge::payer().is_none());
    ring::send(class::LEVELS, kind::SHARED_FILE, is_outsider, 0, |header| SharedFile {
        header,
        time: now(),
        file,
        pages,
    });
}
