//! Finding a `malloc_state`.
//!
//! It has ten fast bins (up to 2.42), `top`, one more word, and 127 bins of two pointers. No size belongs to the last bin,
//! so that always points at itself. Then come two words of a bitmap, `next`, two more words, `system_mem` and its maximum.

use super::{HEADER, HEAP_ALIGNMENT};
use crate::arch::ADDRESS_SPACE_BYTES;
use crate::event::{Address, Span};
use crate::inspect::memory::Memory;
use crate::inspect::pages::PAGE;

const TOP_TO_LAST_BIN: u64 = 16 + 126 * 16;
const LAST_BIN_TO_END: u64 = 72;
const FAST_BINS: u64 = 10;
/// The most that it has before `top`.
const START_TO_TOP: u64 = 16 + FAST_BINS * 8;
/// A thread's arena follows the `heap_info` of its first heap, which grew in 2.35.
pub const HEAP_INFO_BYTES: [u64; 2] = [32, 48];

#[derive(Clone, Copy)]
pub struct Arena {
    /// Where it keeps the address of its last chunk.
    pub top_field: Address,
    /// The arenas form a ring.
    pub next: Address,
    pub system_bytes: u64,
}

fn starts_at(top_field: Address, start: Address) -> bool {
    (top_field - START_TO_TOP..top_field).contains(&start)
}

impl Arena {
    /// The one whose last bin is in these resident pages.
    pub fn find(memory: &mut Memory, span: &Span) -> Option<Self> {
        let mut at = span.start;
        while at < span.end {
            match memory.word(at).filter(|_| !at.is_multiple_of(PAGE) || memory.resident.contains(at)) {
                None => at = memory.resident.first_from(at + 1)?,
                Some(word) => {
                    if let Some(arena) =
                        (word == at.wrapping_sub(HEADER)).then(|| Self::by_last_bin(memory, at)).flatten()
                    {
                        return Some(arena);
                    }
                    at += 8;
                }
            }
        }
        None
    }

    pub fn starting_at(memory: &mut Memory, start: Address) -> Option<Self> {
        Self::find(memory, &(start + TOP_TO_LAST_BIN..start + TOP_TO_LAST_BIN + START_TO_TOP + 8))
    }

    fn by_last_bin(memory: &mut Memory, bin: Address) -> Option<Self> {
        let [forward, back, _, _, next, _, _, system_bytes, most] = memory.words(bin)?;
        let top_field = bin.checked_sub(TOP_TO_LAST_BIN).filter(|&field| field > START_TO_TOP)?;
        // A thread's arena leads to another, or back to the main one. An empty bin elsewhere leads to a chunk or a bin.
        let is_back = !memory.is_in_module(bin) && memory.is_in_module(next);
        let is_ring = is_back || starts_at(top_field, next) || HEAP_INFO_BYTES.contains(&(next % HEAP_ALIGNMENT));
        let is_arena = forward == back && is_ring && system_bytes <= most && most < ADDRESS_SPACE_BYTES;
        memory.pointer(top_field).filter(|_| is_arena).map(|_| Self { top_field, next, system_bytes })
    }

    pub fn leads_to(&self, other: &Self) -> bool {
        starts_at(other.top_field, self.next)
    }

    pub fn has_fast_bins(&self, start: Address) -> bool {
        self.top_field - start == START_TO_TOP
    }

    pub fn end(&self) -> Address {
        self.top_field + TOP_TO_LAST_BIN + LAST_BIN_TO_END
    }

    /// As it is now.
    pub fn top(&self, memory: &mut Memory) -> Option<Address> {
        memory.forget(self.top_field);
        memory.pointer(self.top_field)
    }

    /// Where each one's first chunk is kept, and the size of its chunks.
    pub fn fast_bins(&self) -> impl Iterator<Item = (Address, u64)> {
        (0..FAST_BINS).map(|bin| (self.top_field - (FAST_BINS - bin) * 8, 32 + bin * 16))
    }
}
