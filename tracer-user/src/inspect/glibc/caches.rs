//! Free chunks that look used: those in an arena's fast bins, and in a thread's cache.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::arena::Arena;
use super::{FLAGS, HEADER};
use crate::event::Address;
use crate::inspect::census::Census;
use crate::inspect::memory::{Memory, is_pointer};
use crate::profile::inspection::Heap;

/// No two chunks start in one such piece.
const SMALLEST_CHUNK: u64 = 32;
/// Each covers 128 KiB, and these take 30 MiB.
const MOST_MARKS: usize = 60_000;
const MOST_HEADS: usize = 1 << 20;
const THREAD_BINS: u64 = 64;

/// A `tcache_perthread_struct`, which is a chunk like any other: a number for each bin, and then their first entries.
struct ThreadCache {
    chunk_bytes: u64,
    number_bytes: u64,
    numbers: u64,
    /// Whether a number is the room that is left, rather than the count.
    counts_down: bool,
}

/// Up to 2.29, up to 2.41, and since.
const THREAD_CACHES: [ThreadCache; 3] = [
    ThreadCache { chunk_bytes: 0x250, number_bytes: 1, numbers: 64, counts_down: false },
    ThreadCache { chunk_bytes: 0x290, number_bytes: 2, numbers: 64, counts_down: false },
    ThreadCache { chunk_bytes: 0x300, number_bytes: 2, numbers: 76, counts_down: true },
];

#[derive(Default)]
pub struct Caches {
    /// A bit for each chunk that is in a list.
    marks: FxHashMap<u64, Box<[u64; 64]>>,
    /// The first chunk of each list in a thread's cache, and its size.
    heads: Vec<(Address, u64)>,
    /// From 2.32 on a link is masked with its own address.
    has_masks: bool,
    /// The sizes of lists that could not be followed to their ends, whose other chunks count as live.
    broken: BTreeSet<u64>,
}

fn has_size(memory: &mut Memory, chunk: Address, size: u64) -> bool {
    is_pointer(chunk) && chunk.is_multiple_of(16) && memory.word(chunk + 8).is_some_and(|word| word & !FLAGS == size)
}

fn place(chunk: Address) -> (u64, usize, u64) {
    let piece = chunk / SMALLEST_CHUNK;
    (piece / 4096, (piece / 64 % 64) as usize, 1 << (piece % 64))
}

impl Caches {
    pub fn has(&self, chunk: Address) -> bool {
        let (key, word, bit) = place(chunk);
        self.marks.get(&key).is_some_and(|bits| bits[word] & bit != 0)
    }

    pub fn add_fast_bins(&mut self, memory: &mut Memory, arena: &Arena) {
        for (field, size) in arena.fast_bins() {
            if let Some(first) = memory.word(field).filter(|&first| first != 0) {
                self.follow(memory, first, size, 0);
            }
        }
    }

    /// Looks whether a live chunk is a thread's cache.
    #[inline]
    pub fn consider(&mut self, memory: &mut Memory, chunk: Address, size: u64) {
        // A chunk keeps a remainder that is too small to be one.
        let kind = THREAD_CACHES.iter().find(|kind| size == kind.chunk_bytes || size == kind.chunk_bytes + 16);
        if let Some(kind) = kind.filter(|_| self.heads.len() < MOST_HEADS) {
            self.heads.extend(kind.heads(memory, chunk + HEADER).into_iter().flatten());
        }
    }

    /// The walk has counted what is in threads' caches, since it finds those only on its way.
    pub fn finish(mut self, census: &mut Census, heap: &mut Heap) {
        for (first, size) in std::mem::take(&mut self.heads) {
            (0..self.follow(&mut census.memory, first, size, HEADER)).for_each(|_| census.uncount(heap, size));
        }
        self.broken.into_iter().for_each(|size| census.doubt(census.bytes_of_size(size)));
    }

    /// Marks a list, whose links point `offset` into the next chunk, and returns its length.
    fn follow(&mut self, memory: &mut Memory, first: Address, size: u64, offset: u64) -> u64 {
        let (mut next, mut length) = (Some(first).filter(|&chunk| has_size(memory, chunk, size)), 0);
        while let Some(chunk) = next.filter(|&chunk| !self.has(chunk) && self.marks.len() < MOST_MARKS) {
            let (key, word, bit) = place(chunk);
            self.marks.entry(key).or_insert_with(|| Box::new([0; _]))[word] |= bit;
            length += 1;
            let Some(link) = memory.word(chunk + HEADER) else { break };
            let mut leads_on = |link: u64| link == 0 || has_size(memory, link.wrapping_sub(offset), size);
            let unmasked = Some(link ^ ((chunk + HEADER) >> 12)).filter(|&link| leads_on(link));
            self.has_masks |= unmasked.is_some();
            match unmasked.or_else(|| (!self.has_masks && leads_on(link)).then_some(link)) {
                Some(0) => return length,
                link => next = link.map(|link| link - offset),
            }
        }
        self.broken.insert(size);
        length
    }
}

impl ThreadCache {
    /// `None` if it is something else of that size. A few bins may be changing.
    fn heads(&self, memory: &mut Memory, start: Address) -> Option<Vec<(Address, u64)>> {
        const MOST_TORN: u32 = 3;
        let (mut heads, mut torn) = (Vec::new(), 0);
        for bin in 0..THREAD_BINS {
            let number = start + bin * self.number_bytes;
            let is_zero = memory.byte(number)? | memory.byte(number + self.number_bytes - 1)? == 0;
            let (entry, size) =
                (memory.word(start + self.numbers * self.number_bytes + bin * 8)?, SMALLEST_CHUNK + bin * 16);
            match entry.checked_sub(HEADER) {
                None if entry == 0 && is_zero != self.counts_down => {}
                Some(chunk) if (self.counts_down || !is_zero) && has_size(memory, chunk, size) => {
                    heads.push((chunk, size))
                }
                _ if torn == MOST_TORN => return None,
                _ => torn += 1,
            }
        }
        Some(heads)
    }
}
