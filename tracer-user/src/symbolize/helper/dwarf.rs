//! Files, lines and inlined functions from DWARF.

use std::fs::File;
use std::sync::Arc;

use addr2line::{Context, FrameIter, LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::Result;
use gimli::{AbbreviationsCacheStrategy, SectionId};
use typed_arena::Arena;

use super::debug_file::{self, Open};
use super::demangle;
use crate::binary::elf::{Elf, contents, with_elf};
use crate::binary::limits::{Kept, clipped};
use crate::symbolize::protocol::Described;

/// The others describe variables, types and macros.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
const MAX_INLINED: usize = 256;

type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Sections<'a> = gimli::Dwarf<Slice<'a>>;
type Index<'a> = Context<Slice<'a>>;

self_cell::self_cell!(
    pub struct Dwarf {
        owner: Arena<Kept>,
        #[not_covariant]
        dependent: Index,
    }
);

impl Dwarf {
    pub fn load(file: &File, open: Open) -> Result<Self> {
        Self::try_new(Arena::new(), |store| {
            let whole = |elf: &Elf| read(store, elf, |id| Some(id.name()));
            let (sections, common) = with_elf(file, |elf| (whole(elf), debug_file::supplementary(elf, open)))?;
            let mut sections = sections?;
            if let Some(common) = common {
                sections.set_sup(with_elf(&common, whole)??);
            }
            sections.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Ok(Context::from_dwarf(sections)?)
        })
    }

    /// Innermost first. A malformed unit has none.
    pub fn frames(&self, address: u64, open: Open) -> Vec<Described> {
        self.with_dependent(|store, index| {
            let mut lookup = index.find_frames(address);
            loop {
                lookup = match lookup {
                    LookupResult::Output(frames) => return frames.map(describe).unwrap_or_default(),
                    LookupResult::Load { load, continuation } => continuation.resume(read_split(store, &load, open)),
                }
            }
        })
    }
}

fn read<'a>(store: &'a Arena<Kept>, elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Result<Sections<'a>> {
    Sections::load(|id| {
        let kept = name(id).filter(|_| NEEDED.contains(&id)).map(|name| contents(elf, name)).transpose()?;
        Ok(Slice::new(store.alloc(kept.unwrap_or_default()), gimli::LittleEndian))
    })
}

fn read_split<'a>(store: &'a Arena<Kept>, wanted: &SplitDwarfLoad<Slice<'a>>, open: Open) -> Option<Arc<Sections<'a>>> {
    let folder = wanted.comp_dir.map(|folder| folder.slice()).unwrap_or_default();
    let file = debug_file::split_unit(folder, wanted.path?.slice(), open)?;
    let mut sections = with_elf(&file, |elf| read(store, elf, SectionId::dwo_name)).flatten().ok()?;
    let id = sections.unit(sections.units().next().ok()??).ok()?.dwo_id;
    sections.make_dwo(&wanted.parent);
    (id == Some(wanted.dwo_id)).then(|| Arc::new(sections))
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
