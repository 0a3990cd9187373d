//! Reading DWARF's sections into memory that is paid for.

use anyhow::Result;
use gimli::SectionId;
use typed_arena::Arena;

use crate::binary::elf::{Elf, contents};
use crate::binary::limits::Kept;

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

pub type Store = Arena<Kept>;
pub type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
pub type Sections<'a> = gimli::Dwarf<Slice<'a>>;
pub type Package<'a> = gimli::DwarfPackage<Slice<'a>>;

/// It is empty without a name.
fn section<'a>(store: &'a Store, elf: &Elf, name: Option<&str>) -> Result<Slice<'a>> {
    let kept = name.map(|name| contents(elf, name)).transpose()?;
    Ok(Slice::new(store.alloc(kept.unwrap_or_default()), gimli::LittleEndian))
}

pub fn read<'a>(store: &'a Store, elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Result<Sections<'a>> {
    Sections::load(|id| section(store, elf, name(id).filter(|_| NEEDED.contains(&id))))
}

/// gimli cuts a unit's part out of every section of a package, so none can be left out.
pub fn read_package<'a>(store: &'a Store, elf: &Elf) -> Result<Package<'a>> {
    Package::load(|id| section(store, elf, id.dwo_name()), section(store, elf, None)?)
}
