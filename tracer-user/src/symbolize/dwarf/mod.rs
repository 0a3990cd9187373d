//! Files, lines and inlined functions from DWARF.

mod meter;
mod reader;

use std::fs::File;
use std::sync::Arc;

use addr2line::{Context, FrameIter, LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::Result;
use gimli::{AbbreviationsCacheStrategy, SectionId};
use typed_arena::Arena;

use self::meter::Meter;
use self::reader::Metered;
use super::{debug_file, demangle};
use crate::binary::elf::{Elf, contents, with_elf};
use crate::binary::limits::{Kept, clipped};
use crate::host::root::Root;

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

/// A function's name, and a file and line in it.
pub type Described = (Option<String>, Option<(Arc<str>, u32)>);

type Sections<'a> = gimli::Dwarf<Metered<'a>>;
type Index<'a> = Context<Metered<'a>>;

/// What the index borrows.
struct Store {
    sections: Arena<Kept>,
    meter: Meter,
    root: Option<Arc<Root>>,
}

self_cell::self_cell!(
    pub struct Dwarf {
        owner: Store,
        #[not_covariant]
        dependent: Index,
    }
);

impl Dwarf {
    /// `root` is where the other files that this one names are looked for.
    pub fn load(file: &File, root: Option<Arc<Root>>) -> Result<Self> {
        Self::try_new(Store { sections: Arena::new(), meter: Meter::default(), root }, |store| {
            let mut sections = with_elf(file, |elf| store.read_whole(elf))??;
            let index = store.meter.run(|| {
                sections.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
                Context::from_dwarf(sections)
            });
            Ok(index??)
        })
    }

    /// Innermost first. It fails only if a limit was passed: a malformed unit just has no frames.
    pub fn frames(&self, address: u64) -> Result<Vec<Described>> {
        self.with_dependent(|store, index| {
            store.meter.run(|| {
                let mut lookup = index.find_frames(address);
                loop {
                    lookup = match lookup {
                        LookupResult::Output(frames) => return frames.map(describe).unwrap_or_default(),
                        LookupResult::Load { load, continuation } => continuation.resume(store.read_split(&load)),
                    }
                }
            })
        })
    }
}

impl Store {
    fn read(&self, elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Result<Sections<'_>> {
        Sections::load(|id| {
            let kept = name(id).filter(|_| NEEDED.contains(&id)).map(|name| contents(elf, name)).transpose()?;
            Ok(Metered::new(self.sections.alloc(kept.unwrap_or_default()), &self.meter))
        })
    }

    fn read_whole(&self, elf: &Elf) -> Result<Sections<'_>> {
        let read = |elf: &Elf| self.read(elf, |id| Some(id.name()));
        let mut sections = read(elf)?;
        if let Some(common) = debug_file::supplementary(elf, self.root.as_deref()) {
            sections.set_sup(with_elf(&common, read)??);
        }
        Ok(sections)
    }

    fn read_split<'a>(&'a self, wanted: &SplitDwarfLoad<Metered<'a>>) -> Option<Arc<Sections<'a>>> {
        let folder = wanted.comp_dir.map(Metered::bytes).unwrap_or_default();
        let file = debug_file::split_unit(self.root.as_deref()?, folder, wanted.path?.bytes())?;
        let mut sections = with_elf(&file, |elf| self.read(elf, SectionId::dwo_name)).flatten().ok()?;
        let id = sections.unit(sections.units().next().ok()??).ok()?.dwo_id;
        sections.make_dwo(&wanted.parent);
        (id == Some(wanted.dwo_id)).then(|| Arc::new(sections))
    }
}

fn describe(mut frames: FrameIter<Metered>) -> Vec<Described> {
    let mut found = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let source = frame.location.and_then(|location| Some((clipped(location.file?).into(), location.line?)));
        // The last frame is the function itself, so it takes the place of those that do not fit.
        found.truncate(MAX_INLINED);
        found.push((name.map(|name| demangle::readable(&name)), source));
    }
    found
}
