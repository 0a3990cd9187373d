//! What the walkers have found so far. Each resident page is claimed once, so the parts add up.

use super::memory::Memory;
use super::pages::{PAGE, PageSet};
use super::types::Types;
use crate::event::{Address, Span};
use crate::profile::inspection::{Heap, SizeRow, Tally};

/// Sizes up to this are told apart to 8 bytes. Larger ones have eight classes for each doubling.
const FINE_BYTES: u64 = 1024;

pub struct Census<'a> {
    pub memory: Memory<'a>,
    pub unclaimed: PageSet,
    pub types: Types,
    /// By class.
    sizes: Vec<Tally>,
    /// Resident bytes of a heap whose blocks could not be told.
    pub unread_bytes: u64,
    /// Those that have been counted, and may be on the wrong side.
    pub doubtful_bytes: u64,
}

fn class_of(size: u64) -> usize {
    if size <= FINE_BYTES {
        return size.div_ceil(8) as usize;
    }
    let doubling = (size - 1).ilog2();
    (FINE_BYTES / 8 + u64::from(doubling - FINE_BYTES.ilog2()) * 8 + ((size - 1) >> (doubling - 3)) - 7) as usize
}

fn largest_of(class: usize) -> u64 {
    (class as u64)
        .checked_sub(FINE_BYTES / 8)
        .map_or(class as u64 * 8, |step| (FINE_BYTES / 8 * (8 + step % 8)) << (step / 8))
}

impl<'a> Census<'a> {
    pub fn new(memory: Memory<'a>, has_python: bool) -> Self {
        let (unclaimed, sizes) = (memory.resident.clone(), vec![Tally::default(); class_of(u64::MAX) + 1]);
        Self { memory, unclaimed, types: Types::new(has_python), sizes, unread_bytes: 0, doubtful_bytes: 0 }
    }

    /// Gives whole pages to a heap, as free space until blocks are found in them. `None` if another has any of them.
    pub fn claim(&mut self, heap: &mut Heap, span: &Span) -> Option<()> {
        (self.unclaimed.bytes_in(span) == self.memory.resident.bytes_in(span))
            .then(|| heap.free_bytes += self.unclaimed.take(span))
    }

    pub fn doubt(&mut self, bytes: u64) {
        self.doubtful_bytes = self.doubtful_bytes.saturating_add(bytes);
    }

    /// Takes a part of claimed pages out of the heap again, and returns its resident bytes.
    pub fn disown(&mut self, heap: &mut Heap, span: &Span) -> u64 {
        let bytes = self.memory.resident.bytes_in(span).min(heap.free_bytes);
        heap.free_bytes -= bytes;
        bytes
    }

    /// A live block in claimed pages. What the program has put into it starts at `contents`.
    #[inline]
    pub fn block(&mut self, heap: &mut Heap, span: Span, contents: Address) {
        let size = span.end - span.start;
        let is_in_hand = span.start / PAGE == (span.end - 1) / PAGE && self.memory.page(span.start).is_some();
        let bytes = if is_in_hand { size } else { self.memory.resident.bytes_in(&span) }.min(heap.free_bytes);
        (heap.used_bytes, heap.free_bytes) = (heap.used_bytes + bytes, heap.free_bytes - bytes);
        heap.allocated_bytes = heap.allocated_bytes.saturating_add(size);
        heap.blocks += 1;
        self.sizes[class_of(size)] += Tally { count: 1, bytes };
        self.types.count(&mut self.memory, contents..span.end, bytes);
    }

    /// A small block that was counted has turned out to be free. Freeing it has overwritten its type.
    pub fn uncount(&mut self, heap: &mut Heap, size: u64) {
        let class = &mut self.sizes[class_of(size)];
        if class.count > 0 && heap.blocks > 0 && class.bytes.min(heap.used_bytes) >= size {
            *class = Tally { count: class.count - 1, bytes: class.bytes - size };
            (heap.used_bytes, heap.free_bytes) = (heap.used_bytes - size, heap.free_bytes + size);
            (heap.allocated_bytes, heap.blocks) = (heap.allocated_bytes - size, heap.blocks - 1);
            heap.cached_bytes = heap.cached_bytes.map(|bytes| bytes + size);
        }
    }

    /// In the live blocks of that size's class.
    pub fn bytes_of_size(&self, size: u64) -> u64 {
        self.sizes[class_of(size)].bytes
    }

    /// Those with the most bytes first.
    pub fn sizes(&self) -> Vec<SizeRow> {
        let found = self.sizes.iter().enumerate().filter(|(_, tally)| tally.count > 0);
        let mut rows = Vec::from_iter(found.map(|(class, &tally)| SizeRow { up_to_bytes: largest_of(class), tally }));
        rows.sort_by_key(|row| std::cmp::Reverse(row.tally.bytes));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_is_in_the_first_class_that_holds_it() {
        for size in (1..20_000).chain((20..57).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1])) {
            let class = class_of(size);
            assert!(largest_of(class - 1) < size && size <= largest_of(class), "{size}");
        }
    }
}
