//! The free blocks in threads' caches, which look used. From 5.3 on, their bins can be told by their shape.
//!
//! Bins lie in a row in thread-local storage. Each has the top of its stack of blocks, a count, and then the low 16 bits
//! of three places in that stack: one for statistics, its full end and its empty end. The stacks lie in a row too.

use rustc_hash::FxHashSet;

use crate::event::Address;
use crate::inspect::memory::Memory;
use crate::inspect::pages::{PAGE, PageSet};

const BIN_BYTES: u64 = 24;
const FEWEST_BINS: usize = 16;
const MOST_BLOCKS: usize = 800_000;

struct Bin {
    top: Address,
    full: u16,
    empty: u16,
}

impl Bin {
    fn at(memory: &mut Memory, at: Address) -> Option<Self> {
        let (top, ends) = (memory.pointer(at)?, memory.word(at + 16)?);
        let bin = Self { top, full: (ends >> 16) as u16, empty: (ends >> 32) as u16 };
        let room = bin.empty.wrapping_sub(bin.full);
        (room > 0 && (bin.full | bin.empty).is_multiple_of(8) && bin.bytes() <= room).then_some(bin)
    }

    fn bytes(&self) -> u16 {
        self.empty.wrapping_sub(self.top as u16)
    }
}

/// `None` if there is no cache in these pages.
pub fn blocks(memory: &mut Memory, pages: &PageSet) -> Option<FxHashSet<Address>> {
    let (mut blocks, mut at) = (None::<FxHashSet<Address>>, pages.first_from(0)?);
    while !memory.is_late {
        let mut bins = Vec::<Bin>::new();
        while let Some(bin) = Bin::at(memory, at + bins.len() as u64 * BIN_BYTES)
            .filter(|bin| bins.len() < 256 && bins.last().is_none_or(|last| last.empty == bin.full))
        {
            bins.push(bin);
        }
        let step = if bins.len() >= FEWEST_BINS { bins.len() as u64 * BIN_BYTES } else { 8 };
        for bin in bins.iter().filter(|_| step > 8) {
            let blocks = blocks.get_or_insert_default();
            let places = (bin.top..bin.top + u64::from(bin.bytes())).step_by(8).take(MOST_BLOCKS - blocks.len());
            blocks.extend(places.filter_map(|place| memory.pointer(place)));
        }
        let is_same_page = (at + step) / PAGE == at / PAGE;
        match if is_same_page || pages.contains(at + step) { Some(at + step) } else { pages.first_from(at + step) } {
            Some(next) => at = next,
            None => break,
        }
    }
    blocks
}
