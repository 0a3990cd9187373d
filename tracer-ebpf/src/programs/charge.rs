//! Physical pages that the tree holds, each counted once, and the memory files that it writes.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::{Charge, SharedFile, TMPFS_MAGIC, class, counter, kind};

use crate::kernel::{add, current, entry, field, load, now, setting, totals};
use crate::tree::{self, role};
use crate::{file, ring};

/// Running sums of anonymous and shared pages.
static mut CHARGED: [u64; 2] = [0; 2];

/// File ids of written memory files, by the address of their `address_space`.
#[map]
static SHARED_FILES: HashMap<u64, u64> = HashMap::with_max_entries(16384, BPF_F_NO_PREALLOC);

#[inline(always)]
fn charged(counter: u8) -> &'static mut u64 {
    // SAFETY: they are integers that change only through `add`.
    unsafe { &mut (&raw mut CHARGED).as_mut_unchecked()[usize::from(counter == counter::SHMEM)] }
}

#[inline(always)]
pub fn send_total(counter: u8, space: u32, delta_pages: i64) {
    let time = now();
    ring::send(class::LEVELS, kind::CHARGE, counter, space, |header| Charge {
        header,
        time,
        delta_pages,
        total_pages: load(charged(counter)) as i64,
    });
}

#[btf_tracepoint(function = "mod_memcg_lruvec_state")]
pub fn memcg_state(context: BtfTracePointContext) {
    let item = context.arg::<u64>(1) as u32;
    if item == setting!(layout.nr_anon_mapped) {
        if totals().charges_seen == 0 {
            totals().charges_seen = 1;
        }
        count(&context, counter::ANON);
    } else if item == setting!(layout.nr_shmem) {
        count(&context, counter::SHMEM);
    }
}

#[inline(always)]
fn count(context: &BtfTracePointContext, counter: u8) {
    let Some(thread) = tree::thread(current()).filter(|thread| thread.role >= role::MEMBER) else { return };
    // The argument is an int in some kernels and a long in others.
    let delta = i64::from(context.arg::<u64>(2) as i32);
    add(charged(counter), delta as u64);
    // A lone address space shares its anonymous pages with nobody, so its own counter says the same.
    if counter == counter::SHMEM || load(tree::live_spaces()) > 1 {
        send_total(counter, thread.space, delta);
    }
}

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
    if entry(SHARED_FILES.get_ptr_mut(mapping)).is_some_and(|known| *known == id)
        || SHARED_FILES.insert(mapping, id, 0).is_ok()
    {
        send_size(id, space, pages);
    }
}

#[btf_tracepoint(function = "mm_filemap_delete_from_page_cache")]
pub fn page_cache_delete(context: BtfTracePointContext) {
    let mapping = field!(context.arg::<u64>(0), folio_mapping);
    let Some(&mut id) = entry(SHARED_FILES.get_ptr_mut(mapping)) else { return };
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
