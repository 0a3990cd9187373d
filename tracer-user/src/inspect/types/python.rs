//! CPython's objects. The fields that are read here have had their places since long before 3.10.

use super::Kind;
use crate::event::Address;
use crate::inspect::memory::{Memory, is_pointer};

/// An object can come after the garbage collector's links, and after its dictionary and weak references before those.
pub const PREFIXES: [u64; 3] = [0, 16, 32];

const TYPE: u64 = 8;
const NAME: u64 = 24;
const FLAGS: u64 = 168;
const HAS_MANAGED_FIELDS: u64 = 1 << 3 | 1 << 4;
const IS_HEAP_TYPE: u64 = 1 << 9;
const IS_READY: u64 = 1 << 12;
const IS_COLLECTED: u64 = 1 << 14;
const IS_TYPE_OF_TYPES: u64 = 1 << 31;
/// No program lies lower.
const LOWEST_DATA: u64 = 4 << 20;
const MOST_METACLASSES: usize = 8;

/// Under `-X dev`, a block starts with its size and a guard. A large one has them twice.
pub fn start(memory: &mut Memory, block: Address) -> Option<Address> {
    const GUARD: u64 = 0x00fd_fdfd_fdfd_fdfd;
    [block, block + 16, block + 32]
        .into_iter()
        .find(|start| memory.word(start + 8).is_none_or(|word| word >> 8 != GUARD))
}

/// The type's address, if a live object could start at `at`. One that is kept for reuse has 0 or a link as its count.
#[inline]
pub fn class_of(memory: &mut Memory, at: Address) -> Option<Address> {
    // From 3.14 on the top bits are flags.
    let references = memory.word(at)? % (1 << 48);
    // The heap of a program that is not position-independent lies low.
    let is_link = references > 1 << 20
        && references.is_multiple_of(8)
        && (memory.resident.contains(references) || memory.is_in_module(references));
    ((1..1 << 32).contains(&references) && !is_link).then(|| memory.word(at + TYPE))?
}

/// A dead object's type can outlast it in a block that has been reused. Its place in the collector's list cannot.
pub fn has_links(memory: &mut Memory, start: Address, prefix: u64) -> bool {
    let Some(links) = prefix.checked_sub(16) else { return true };
    // Their low bits are flags. Only an instance of a class has the longest prefix, and that is always in the list.
    match memory.words(start + links).map(|words| words.map(|word| word & !3)) {
        Some([0, 0]) => links == 0,
        Some(both) => both.into_iter().all(|link| is_pointer(link) && link > LOWEST_DATA),
        None => false,
    }
}

/// A type's own type makes types, and so on up to `type`, which is its own.
pub fn class(memory: &mut Memory, at: Address) -> Option<Kind> {
    let mut below = at;
    (0..MOST_METACLASSES).find_map(|_| {
        let above = memory
            .pointer(below + TYPE)
            .filter(|above| memory.word(above + FLAGS).is_some_and(|flags| flags & IS_TYPE_OF_TYPES != 0));
        let Some(above) = above else { return Some(None) };
        (std::mem::replace(&mut below, above) == above).then_some(Some(()))
    })??;
    let name_of = |memory: &mut Memory, class: Address| memory.word(class + NAME).and_then(|name| memory.string(name));
    let flags = memory
        .word(at + FLAGS)
        .filter(|flags| flags & IS_READY != 0 && (flags & IS_HEAP_TYPE != 0 || memory.is_in_module(at)))?;
    name_of(memory, below).filter(|name| name == "type")?;
    let prefix =
        [IS_COLLECTED, HAS_MANAGED_FIELDS].into_iter().map(|bits| if flags & bits != 0 { 16 } else { 0 }).sum();
    // One that is written in C has its module in front.
    let name = name_of(memory, at)?;
    let is_path = name.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter));
    Some(Kind::Python { name: name.rsplit('.').next().filter(|_| is_path).unwrap_or(&name).to_owned(), prefix })
}
