//! A probe in glibc's `malloc`, on a branch that only requests of 44 KiB or more reach.
//!
//! No later instruction is theirs alone, so the address is foreseen from the arena's lists, which the thread has locked:
//! glibc takes the smallest free chunk that fits, or else the top one. A wrong guess names another free chunk.

use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use tracer_ebpf::arch::untagged;
use tracer_ebpf::record::{Alloc, kind};

use super::heap::keep_kernel_stack;
use super::meter;
use crate::arch::UserRegisters;
use crate::base::kernel::{read, read_user_word, repeat, unpreempted, untracked};
use crate::base::ring::{self, Long};
use crate::base::shared::unknown_zero;
use crate::stack::capture::{SELDOM, capture};
use crate::tree::thread::{self, Thread};

/// Offsets in a chunk. A list's head is addressed as if it were one.
const SIZE: u64 = 8;
const NEXT: u64 = 16;
const PREVIOUS: u64 = 24;
const NEXT_LARGER: u64 = 40;
const SMALLEST_CHUNK: u64 = 32;
const HEAD_BYTES: u64 = 16;

/// Where an arena has the head of its unsorted chunks: behind the fast bins, or in a glibc without those. The word at
/// that address is the top chunk, and the heads of the sorted bins follow.
const UNSORTED_AT: [u64; 2] = [96, 8];
/// The bins that can hold such a chunk, counted from the unsorted list.
const FIRST_BIN: u64 = 119;
const BINS: u32 = 7;
const MOST_STEPS: u32 = 256;

#[uprobe]
pub fn large_request(context: ProbeContext) {
    // SAFETY: the context is a probe's.
    let [size_at, arena_at, ..] = unsafe { bpf_get_attach_cookie(context.regs.cast()) }.to_le_bytes();
    let is_member = unpreempted(|| {
        let Some(thread) = thread::member() else { return false };
        let registers = UserRegisters::with_current(|user| untracked(user));
        meter::count(false, || {
            foresee(thread, read(registers + u64::from(size_at)), read(registers + u64::from(arena_at)))
        });
        true
    });
    if !is_member {
        keep_kernel_stack(context.regs.cast());
    }
}

struct Search {
    size: u64,
    unsorted: u64,
    chunk: u64,
    /// The best so far, or 0.
    found: u64,
    found_size: u64,
}

impl Search {
    /// Returns the chunk's size.
    #[inline(always)]
    fn consider(&mut self, chunk: u64) -> u64 {
        let size = size_of_chunk(chunk);
        if size >= self.size && (self.found == 0 || size < self.found_size) {
            (self.found, self.found_size) = (chunk, size);
        }
        size
    }
}

#[inline(always)]
fn size_of_chunk(chunk: u64) -> u64 {
    read_user_word(chunk + SIZE) & !7
}

#[inline(always)]
fn foresee(thread: &Thread, size: u64, arena: u64) {
    let is_head = |&head: &u64| read_user_word(read_user_word(head + NEXT) + PREVIOUS) == head;
    let Some(unsorted) = UNSORTED_AT.into_iter().map(|offset| arena + offset).find(is_head) else { return };
    let zero = unknown_zero();
    let mut search = Search { size, unsorted, chunk: unsorted, found: zero, found_size: zero };
    repeat(MOST_STEPS, try_unsorted, &mut search);
    if search.found_size != size {
        repeat(BINS, try_bin, &mut search);
    }
    let chunk = if search.found == 0 { read_user_word(unsorted) } else { search.found };
    // Otherwise the block gets new pages, and their faults tell whose they are.
    if search.found != 0 || size_of_chunk(chunk) >= size + SMALLEST_CHUNK {
        let (stack, header) = (capture::<SELDOM>(thread), ring::header(kind::LARGE_BLOCK, 0, thread.space.get()));
        let head = Alloc { header, thread: thread.id.get(), time: 0, address: untagged(chunk), size, stack };
        // No figure rests on it, so it gives way to those that do.
        if !ring::filled(4) {
            Long { head, tail: () }.send(0, false);
        }
    }
}

/// Oldest first. One that fits exactly is taken at once.
extern "C" fn try_unsorted(_: u64, search: &mut Search) -> u64 {
    search.chunk = read_user_word(search.chunk + PREVIOUS);
    u64::from(search.chunk == search.unsorted || search.consider(search.chunk) == search.size)
}

extern "C" fn try_bin(index: u64, search: &mut Search) -> u64 {
    let head = search.unsorted + (FIRST_BIN + index) * HEAD_BYTES;
    let largest = read_user_word(head + NEXT);
    if largest == head || size_of_chunk(largest) < search.size {
        return 0;
    }
    search.chunk = largest;
    repeat(MOST_STEPS, try_next_size, search);
    // In the request's own bin, the second of several equal chunks is taken. In a higher one, the last.
    let (second, own_bin) = (read_user_word(search.chunk + NEXT), bin_of(search.size) == index);
    let has_equal = second != head && size_of_chunk(second) == size_of_chunk(search.chunk);
    search.consider(match (own_bin, has_equal) {
        (true, true) => second,
        (true, false) => search.chunk,
        (false, _) => read_user_word(head + PREVIOUS),
    });
    1
}

/// The sizes in a bin form a ring, in which the smallest follows the largest.
extern "C" fn try_next_size(_: u64, search: &mut Search) -> u64 {
    search.chunk = read_user_word(search.chunk + NEXT_LARGER);
    u64::from(size_of_chunk(search.chunk) >= search.size)
}

/// From [`FIRST_BIN`]: four steps of 32 KiB, and then three of 256.
#[inline(always)]
fn bin_of(size: u64) -> u64 {
    if size >> 15 <= 4 { (size >> 15).saturating_sub(1) } else { 4 + (size >> 18).min(2) }
}
