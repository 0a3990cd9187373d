//! The record of an *extent*: a run of pages that is a large block, a slab of small ones, or unused.
//!
//! It has its bits, its address and its size, and 64 bytes in, a slab's bitmap.

use tracer_ebpf::arch::PAGE_SIZES;

use crate::arch::{ADDRESS_SPACE_BYTES, page_size};
use crate::event::{Address, Span};
use crate::inspect::memory::{Memory, is_pointer};

pub const BITMAP: u64 = 64;
const IS_SLAB: u64 = 1 << 12;

/// What differs between builds.
#[derive(Clone, Copy)]
pub struct Build {
    /// Where a record's state is in its bits. The size class follows it in 8 bits, and then a slab's free blocks.
    state_shift: u32,
    class_shift: u32,
    /// The step between the smallest sizes. Redis builds its own copy with 8.
    quantum: u64,
    /// A build that is to run on any kernel takes the largest.
    page: u64,
}

/// Those that can run here.
pub fn builds() -> Vec<Build> {
    // From 5.3 on, and before.
    let kinds = [(17, 20, 16), (17, 20, 8), (16, 18, 16), (16, 18, 8)];
    let with =
        |&page| kinds.map(|(state_shift, class_shift, quantum)| Build { state_shift, class_shift, quantum, page });
    PAGE_SIZES.iter().filter(|&&page| page >= page_size()).flat_map(with).collect()
}

#[derive(Clone, Copy)]
pub enum Use {
    Slab {
        size: u64,
        free: u64,
    },
    /// It starts at a random offset into its first page.
    Large {
        start: Address,
        size: u64,
    },
    Unused,
}

impl Build {
    /// After the steps of one quantum, each doubling has four classes.
    fn size_of(&self, class: u64) -> Option<u64> {
        let Some(class) = class.checked_sub(u64::from(self.quantum == 16)) else { return Some(8) };
        let steps = if class < 4 { class + 1 } else { (5 + class % 4) << (class / 4 - 1).min(54) };
        steps.checked_mul(self.quantum).filter(|&size| size < ADDRESS_SPACE_BYTES)
    }

    /// `None` unless the words at `record` make sense as one.
    pub fn extent(&self, memory: &mut Memory, record: Address) -> Option<(Span, Use)> {
        let ([bits, start, bytes], page) = (memory.words(record)?, self.page);
        let bytes = Some(bytes / page * page)
            .filter(|bytes| is_pointer(start) && (page..ADDRESS_SPACE_BYTES).contains(bytes))?;
        let pages = start / page * page..start / page * page + bytes;
        let (state, class) = ((bits % (1 << self.class_shift)) >> self.state_shift, bits >> self.class_shift & 0xff);
        let found = match self.size_of(class) {
            // Its class is one past the last, and it is dirty, muzzy, retained or pinned.
            _ if state != 0 => (state <= 4 && class >= 200 && start == pages.start).then_some(Use::Unused),
            Some(size) if bits & IS_SLAB != 0 => {
                let free = bits >> (self.class_shift + 8) & (page / 4 - 1);
                // A slab is the fewest pages that its blocks fill, and those are smaller than four pages.
                let fills = size < 4 * page && bytes == size * (page >> size.trailing_zeros()).max(1);
                (fills && start == pages.start && free <= bytes / size).then_some(Use::Slab { size, free })
            }
            // It may have a page more for that offset. From 5.3.1 on it can be smaller than its class.
            Some(size) if size >= 4 * page && (size - size / 5..=size + page).contains(&bytes) => {
                Some(Use::Large { start, size: size.min(pages.end - start) })
            }
            _ => None,
        };
        Some((pages, found?))
    }
}
