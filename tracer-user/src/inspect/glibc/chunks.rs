//! Walking one heap from chunk to chunk, and finding the way again where a header is torn, forged or swapped out.

use super::arena::{Arena, HEAP_INFO_BYTES};
use super::caches::Caches;
use super::{FLAGS, HEADER, HEAP_ALIGNMENT, HEAP_BYTES, IN_THREAD_ARENA, IS_MAPPED, PREVIOUS_IN_USE};
use crate::arch::page_size;
use crate::event::{Address, Span};
use crate::inspect::census::Census;
use crate::inspect::memory::{Memory, is_pointer};
use crate::inspect::pages::PAGE;
use crate::profile::inspection::Heap;

/// So many chunks in a row must fit together before the walk goes on from the first.
const CHAIN: usize = 4;
const LARGEST_FAST_CHUNK: u64 = 176;
/// A free chunk has its header and four links, which `malloc_trim` keeps.
const FREE_HEADER: u64 = 48;

/// The memory of one arena that lies in one piece.
pub struct Stretch {
    pub arena: Arena,
    pages: Span,
    chunks: Span,
    /// What its live chunks have of [`IN_THREAD_ARENA`].
    flag: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Chunk {
    Used,
    Free,
    /// The unused end of the arena.
    Top,
    /// It closes a heap, or comes before memory that something else has got from `sbrk`.
    Fence,
}

impl Stretch {
    /// Others can move the break too, before malloc and after it, as a static program does for its thread-local storage.
    pub fn main(memory: &mut Memory, arena: Arena, brk: &Span) -> Option<Self> {
        let top = arena.top(memory).filter(|top| brk.contains(top));
        let top_end = top.and_then(|top| top.checked_add(memory.word(top + 8)? & !FLAGS));
        let end =
            top_end.filter(|&end| end > brk.start && end < brk.end && end.is_multiple_of(PAGE)).unwrap_or(brk.end);
        let (pages, chunks) = (brk.start / page_size() * page_size()..end, brk.start.next_multiple_of(16)..end);
        (arena.system_bytes > 0).then_some(Self { arena, pages, chunks, flag: 0 })
    }

    /// It starts with a `heap_info`: its arena, the heap before it, its size, and the most that it has had.
    pub fn of_thread(memory: &mut Memory, start: Address) -> Option<Self> {
        let [state, previous, size, most] = memory.words(start)?;
        let info_bytes = state % HEAP_ALIGNMENT;
        let has_sizes = (PAGE..=most).contains(&size) && most <= HEAP_BYTES && (size | most).is_multiple_of(PAGE);
        let is_heap = has_sizes
            && is_pointer(state)
            && HEAP_INFO_BYTES.contains(&info_bytes)
            && previous.is_multiple_of(HEAP_ALIGNMENT);
        let arena = is_heap.then(|| Arena::starting_at(memory, state))??;
        let first = if state == start + info_bytes { arena.end().next_multiple_of(16) } else { start + info_bytes };
        Some(Self { arena, pages: start..start + most, chunks: first..start + size, flag: IN_THREAD_ARENA })
    }

    pub fn bytes(&self) -> u64 {
        self.chunks.end - self.pages.start
    }

    pub fn walk(&self, census: &mut Census, heap: &mut Heap, caches: &mut Caches) {
        if census.claim(heap, &self.pages).is_none() {
            return;
        }
        // `free_from` is the start of the free chunks before `at`, which `malloc_trim` would join.
        let (mut at, mut free_from, mut previous) = (self.chunks.start, self.chunks.start, None);
        while at + HEADER < self.chunks.end {
            let found = self.chunk(&mut census.memory, at).or_else(|| self.look_again(&mut census.memory, at));
            let found = found.filter(|_| at > self.chunks.start || may_start(&mut census.memory, at));
            let end = found.map_or_else(|| self.next_chain(&mut census.memory, at + 16), |(_, size)| at + size);
            match found.map(|(chunk, _)| chunk) {
                Some(Chunk::Used) if end - at <= LARGEST_FAST_CHUNK && caches.has(at) => {}
                Some(Chunk::Free) => {}
                // Only the main arena's top is trimmed.
                Some(Chunk::Top) if self.flag == 0 => heap.returnable_bytes += trimmed(census, free_from..end),
                Some(Chunk::Top) => heap.arena_ends_bytes += census.memory.resident.bytes_in(&(free_from..end)),
                Some(chunk @ (Chunk::Used | Chunk::Fence)) => {
                    heap.returnable_bytes += trimmed(census, std::mem::replace(&mut free_from, end)..at);
                    if chunk == Chunk::Used {
                        census.block(heap, at..end, at + HEADER);
                        caches.consider(&mut census.memory, at, end - at);
                    }
                }
                None => {
                    self.skip(census, heap, at..end, previous);
                    free_from = end;
                }
            }
            (at, previous) = (end, found);
        }
    }

    #[cold]
    fn skip(&self, census: &mut Census, heap: &mut Heap, span: Span, previous: Option<(Chunk, u64)>) {
        let is_before_malloc =
            span.start == self.chunks.start && self.chunks.end - span.end + 16 >= self.arena.system_bytes;
        let is_foreign = self.flag == 0 && previous.map_or(is_before_malloc, |(chunk, _)| chunk == Chunk::Fence);
        let bytes = census.disown(heap, &span);
        if !is_foreign {
            census.unread_bytes = census.unread_bytes.saturating_add(bytes);
            // The size before it may be wrong, and so may the one after it.
            let next = (span.end < self.chunks.end).then(|| self.chunk(&mut census.memory, span.end)).flatten();
            let [before, after] = [previous, next].map(|chunk| chunk.map_or(0, |(_, size)| size));
            census
                .doubt(census.memory.resident.bytes_in(&(span.start - before..span.end + after)).saturating_sub(bytes));
        }
    }

    /// What starts at `at`, and its size, if it fits with the next header.
    #[inline]
    fn chunk(&self, memory: &mut Memory, at: Address) -> Option<(Chunk, u64)> {
        let head = memory.word(at + 8)?;
        let size = Some(head & !FLAGS).filter(|size| (16..=self.chunks.end - at).contains(size))?;
        if !size.is_multiple_of(16) || head & (IS_MAPPED | IN_THREAD_ARENA) & !self.flag != 0 {
            return None;
        }
        if at + size == self.chunks.end {
            return Some((Chunk::Top, size));
        }
        match memory.word(at + size + 8)? & PREVIOUS_IN_USE {
            // Fences come in pairs, except at the end of a thread's heap.
            _ if size == 16 => {
                let has_twin =
                    [at - 8, at + 24].into_iter().any(|head| memory.word(head).is_some_and(|head| head & !FLAGS == 16));
                (has_twin || at + 32 == self.chunks.end).then_some((Chunk::Fence, size))
            }
            0 => (memory.word(at + size)? == size).then_some((Chunk::Free, size)),
            _ => Some((Chunk::Used, size)),
        }
    }

    /// The two headers may be from different times, or the heap may have another end by now.
    #[cold]
    fn look_again(&self, memory: &mut Memory, at: Address) -> Option<(Chunk, u64)> {
        memory.forget(at + 8);
        let size = memory.word(at + 8)? & !FLAGS;
        memory.forget(at.wrapping_add(size));
        let is_top = |memory: &mut Memory| self.arena.top(memory) == Some(at);
        self.chunk(memory, at).or_else(|| is_top(memory).then_some((Chunk::Top, self.chunks.end - at)))
    }

    /// The next place from which chunks follow each other, or the end.
    #[cold]
    fn next_chain(&self, memory: &mut Memory, mut at: Address) -> Address {
        while at + HEADER < self.chunks.end && !memory.is_late {
            if memory.page(at).is_none() {
                at = memory.resident.first_from(at + 1).unwrap_or(self.chunks.end);
                continue;
            }
            let (mut next, is_likely) = (at, may_start(memory, at));
            let fits = |_| {
                next == self.chunks.end
                    || self.chunk(memory, next).inspect(|(_, size)| next += size).is_some_and(|(_, size)| size > 16)
            };
            if is_likely && (0..CHAIN).all(fits) {
                return at;
            }
            at += 16;
        }
        self.chunks.end
    }
}

/// Whether a header can be believed without the chunk before it. The address of a variable can look like a size.
fn may_start(memory: &mut Memory, at: Address) -> bool {
    memory.word(at + 8).is_some_and(|head| head & PREVIOUS_IN_USE != 0 && !memory.is_in_module(head))
}

/// The resident bytes that `malloc_trim` would return of one free stretch.
#[inline]
fn trimmed(census: &Census, free: Span) -> u64 {
    let pages = (free.start + FREE_HEADER).next_multiple_of(page_size())..free.end / page_size() * page_size();
    if pages.is_empty() { 0 } else { census.memory.resident.bytes_in(&pages) }
}
