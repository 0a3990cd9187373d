//! Large blocks, which have mappings of their own. Nothing lists them, but malloc knows their sum.

use super::{FLAGS, HEADER, IS_MAPPED};
use crate::event::{Address, Span};
use crate::inspect::census::Census;
use crate::inspect::memory::Memory;
use crate::inspect::pages::PAGE;
use crate::profile::inspection::Heap;

const DEFAULT_MOST_MAPPINGS: u32 = 65536;
const MOST_ALIGNMENT: u64 = 2 << 20;
/// How much of the C library's data is searched.
const DATA_BYTES: u64 = 1 << 20;

pub struct Mapped {
    expected_bytes: Option<u64>,
    found_bytes: u64,
}

impl Mapped {
    /// `malloc_par` has four numbers of 32 bits: the mappings, their limit, the most so far, and a flag. From 2.35 on,
    /// padding follows. Then come the mappings' bytes, the most of those, the start of the break, and the number of bins
    /// in a thread's cache.
    pub(super) fn expected(memory: &mut Memory, data: &Span, brk: &Span) -> Self {
        let sum = |at| {
            let [numbers @ .., bytes, most_bytes, base, bins] = memory.words::<7>(at)?;
            let numbers: [u32; 6] = zerocopy::transmute!(numbers);
            let fits = |&[count, limit, most, flag]: &[u32; 4]| {
                let is_known = limit == DEFAULT_MOST_MAPPINGS || (brk.contains(&base) && most > 0);
                is_known && count <= most && flag <= 1 && (count == 0) == (bytes == 0)
            };
            let has_sizes = bytes <= most_bytes && (bytes | most_bytes).is_multiple_of(PAGE);
            let has_rest = (base == 0 || brk.contains(&base)) && (1..=64).contains(&bins);
            (has_sizes && has_rest && numbers[1..].array_windows().any(fits)).then_some(bytes)
        };
        Self { expected_bytes: data.clone().take(DATA_BYTES as usize).step_by(8).find_map(sum), found_bytes: 0 }
    }

    /// Counts the block whose mapping starts at this page, if there is one. `end` is where anonymous memory ends.
    pub fn count(&mut self, census: &mut Census, heap: &mut Heap, start: Address, end: Address) -> Option<()> {
        let first = bytes_by_header(&mut census.memory, start, 0).filter(|_| self.expected_bytes != Some(0))?;
        // An aligned block has another header further in, and `realloc` keeps only that one up to date.
        let offsets = (5..=MOST_ALIGNMENT.ilog2())
            .map(|power| (start + 2 * HEADER).next_multiple_of(1 << power) - HEADER - start);
        let mut inner =
            offsets.filter_map(|offset| Some((offset, bytes_by_header(&mut census.memory, start, offset)?)));
        let (offset, bytes) = Some(inner.next().unwrap_or((0, first))).filter(|&(_, bytes)| bytes <= end - start)?;
        census.claim(heap, &(start..start + bytes))?;
        census.block(heap, start..start + bytes, start + offset + HEADER);
        self.found_bytes += bytes;
        Some(())
    }

    /// A header can be overwritten or swapped out, and other data can look like one.
    pub fn check(self, census: &mut Census) {
        census.doubt(self.expected_bytes.map_or(0, |bytes| bytes.abs_diff(self.found_bytes)));
    }
}

/// The length of the mapping, if such a chunk starts this far into it. Its first word is that offset.
fn bytes_by_header(memory: &mut Memory, start: Address, offset: u64) -> Option<u64> {
    let [lead, head] = memory.words(start + offset)?;
    let bytes = (head & !FLAGS).checked_add(offset)?;
    // From 2.43 on the size leaves out a header, and the offset has a flag for huge pages.
    let is_mapped = lead & !1 == offset && head & FLAGS == IS_MAPPED && [0, PAGE - HEADER].contains(&(bytes % PAGE));
    bytes.checked_next_multiple_of(PAGE).filter(|_| is_mapped && bytes > offset + HEADER)
}
