//! Files, lines and inlined functions from DWARF.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, FrameIter, LookupContinuation, LookupResult};
use anyhow::{Error, Result};
use gimli::AbbreviationsCacheStrategy;

use super::debug_file::{self, Open};
use super::demangle;
use super::sections::{self, Slice, Store};
use super::split::SplitUnits;
use crate::binary::elf::{Elf, with_elf};
use crate::binary::limits::clipped;
use crate::symbolize::protocol::Described;

const MAX_INLINED: usize = 256;

struct Index<'a> {
    context: Context<Slice<'a>>,
    split: SplitUnits<'a>,
}

self_cell::self_cell!(
    pub struct Dwarf {
        owner: Store,
        #[not_covariant]
        dependent: Index,
    }
);

impl Dwarf {
    /// `file` is the binary at `path`, or its separate debug file.
    pub fn load(file: &File, path: &Path, open: Open) -> Result<Self> {
        Self::try_new(Store::new(), |store| {
            let whole = |elf: &Elf| sections::read(store, elf, |id| Some(id.name()));
            let (sections, common) = with_elf(file, |elf| (whole(elf), debug_file::supplementary(elf, open)))?;
            let mut sections = sections?;
            if let Some(common) = common {
                sections.set_sup(with_elf(&common, whole)??);
            }
            sections.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Ok(Index { context: Context::from_dwarf(sections)?, split: SplitUnits::of(path, store) })
        })
    }

    /// Innermost first. A malformed unit has none.
    pub fn frames(&self, address: u64, open: Open) -> Vec<Described> {
        self.with_dependent(|_, Index { context, split }| {
            // addr2line adds 1 to it, and a file can put its code anywhere.
            let mut lookup = context.find_frames(address.min(u64::MAX - 1));
            loop {
                lookup = match lookup {
                    LookupResult::Output(frames) => return frames.map(describe).unwrap_or_default(),
                    LookupResult::Load { load, continuation } => {
                        continuation.resume(split.find(&load, open).map(Arc::new))
                    }
                }
            }
        })
    }

    pub fn take_split_failure(&self) -> Option<Error> {
        self.with_dependent(|_, index| index.split.take_failure())
    }
}

fn describe(mut frames: FrameIter<Slice>) -> Vec<Described> {
    let mut found = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let source = frame.location.and_then(|location| Some((clipped(location.file?).into(), location.line?)));
        // The last frame is the function itself, so it takes the place of those that do not fit.
        found.truncate(MAX_INLINED);
        found.push(Described { name: name.map(|name| demangle::readable(&name).into()), source });
    }
    found
}
