//! Finding Go's table and the start of its code, as its runtime does: through the record `runtime.firstmoduledata`.
//!
//! Nothing else has both in every build. A C linker merges the table's section into another and puts C code first in
//! `.text`, and from Go 1.26 the table's header no longer says where the code starts.

use std::ops::Range;

use crate::binary::elf::{Elf, contents, section_address};
use crate::binary::flow::Explorer;

/// The record has a section of its own from Go 1.26, and lies among other variables before.
const SECTIONS: [&str; 2] = [".go.module", ".noptrdata"];
const MAX_CANDIDATES: usize = 16;
const WORD: usize = size_of::<u64>();

/// Indices of the record's words. A slice is a pointer, a length and a capacity.
mod word {
    pub const HEADER: usize = 0;
    pub const SLICES: [usize; 6] = [1, 4, 7, 10, FUNCTIONS, INDEX];
    /// The last part of the table. It starts with the index.
    pub const FUNCTIONS: usize = 13;
    pub const INDEX: usize = 16;
    pub const TEXT: usize = 22;
}

/// ELF addresses.
pub struct GoModule {
    pub table: Range<u64>,
    pub text: u64,
}

/// What has the record's shape. The table's header tells whether it is the record.
pub fn candidates(elf: &Elf) -> Vec<GoModule> {
    let (mut explorer, mut found) = (Explorer::new(elf), Vec::new());
    for name in SECTIONS {
        let Some((start, data)) = section_address(elf, name).zip(contents(elf, name).ok()) else { continue };
        let records = data.as_chunks::<WORD>().0.windows(word::TEXT + 1).enumerate().filter_map(|(position, words)| {
            let stored = |index: usize| u64::from_le_bytes(words[index]);
            if word::SLICES.iter().any(|&slice| stored(slice + 1) == 0 || stored(slice + 1) != stored(slice + 2)) {
                return None;
            }
            let [header, functions, index, text] = [word::HEADER, word::FUNCTIONS, word::INDEX, word::TEXT].map(|at| {
                explorer.relocated(start.wrapping_add(((position + at) * WORD) as u64)).unwrap_or(stored(at))
            });
            let end = functions.checked_add(stored(word::FUNCTIONS + 1))?;
            (header < functions && functions == index).then_some(GoModule { table: header..end, text })
        });
        found.extend(records.take(MAX_CANDIDATES));
    }
    found
}
