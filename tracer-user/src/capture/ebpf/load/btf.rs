//! Field offsets and constants from the kernel's type information.
//!
//! rustc emits no CO-RE relocations and aya does not expose members, so this skims the format itself.

use std::hash::BuildHasher;

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashSet};

const MAGIC: u16 = 0xeb9f;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNCTION: u32 = 12;
const TYPE_TAG: u32 = 18;
/// A longer chain of typedefs is taken for a cycle.
const MAX_ALIASES: usize = 32;

#[derive(Clone, Copy)]
struct Type<'a> {
    kind: u32,
    name: u32,
    /// A size, or the type that this one refers to.
    size_or_type: u32,
    items: &'a [u8],
}

impl<'a> Type<'a> {
    /// Takes one from the start of `rest`.
    #[inline]
    fn take(rest: &mut &'a [u8]) -> Result<Self> {
        let (name, info, size_or_type) = (rest.try_get_u32_le()?, rest.try_get_u32_le()?, rest.try_get_u32_le()?);
        let (kind, count) = (info >> 24 & 0x1f, info as usize & 0xffff);
        let length = match kind {
            POINTER | 7..=FUNCTION | 16 | TYPE_TAG => 0,
            1 | 14 | 17 => 4,
            ARRAY => 12,
            ENUM | 13 => 8 * count,
            STRUCT | UNION | 15 | 19 => 12 * count,
            _ => bail!("it has a type of the unknown kind {kind}"),
        };
        Ok(Self { kind, name, size_or_type, items: rest.split_off(..length).context("a type is cut short")? })
    }
}

/// It keeps little, since each page of memory that it takes delays tracer's start.
pub struct KernelTypes<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts, by its id less one.
    starts: Vec<u32>,
    /// The ids of structs, enums, typedefs and the functions for BPF.
    by_name: HashTable<u32>,
}

impl<'a> KernelTypes<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let mut header = data;
        ensure!(header.try_get_u16_le()? == MAGIC, "this is not BTF");
        header.try_get_u16_le()?;
        let body = data.get(header.try_get_u32_le()? as usize..).context("the header is too long")?;
        let mut section = || -> Result<&'a [u8]> {
            let (start, length) = (header.try_get_u32_le()? as usize, header.try_get_u32_le()? as usize);
            body.get(start..start + length).context("a section is cut short")
        };
        let (types, strings) = (section()?, section()?);
        let (mut rest, mut starts, mut named) = (types, Vec::with_capacity(types.len() / 12), Vec::new());
        while rest.has_remaining() {
            starts.push((types.len() - rest.len()) as u32);
            let Type { kind, name, .. } = Type::take(&mut rest)?;
            let is_for_bpf = || strings.get(name as usize..).is_some_and(|name| name.starts_with(b"bpf_"));
            if name != 0 && (matches!(kind, STRUCT | ENUM | TYPEDEF) || (kind == FUNCTION && is_for_bpf())) {
                named.push((starts.len() as u32, name));
            }
        }
        let mut known = Self { types, strings, starts, by_name: HashTable::with_capacity(named.len()) };
        for (id, name) in named {
            let hash = FxBuildHasher.hash_one(known.string(name));
            known.by_name.insert_unique(hash, id, |_| unreachable!("the table has room for all"));
        }
        Ok(known)
    }

    fn get(&self, id: u32) -> Option<Type<'a>> {
        Type::take(&mut &self.types[*self.starts.get((id as usize).checked_sub(1)?)? as usize..]).ok()
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        self.strings
            .get(offset as usize..)
            .and_then(|rest| rest.split(|&letter| letter == 0).next())
            .unwrap_or_default()
    }

    /// The first, where several have the name.
    fn id(&self, kind: u32, name: &str) -> Option<u32> {
        let is_it =
            |&id: &u32| self.get(id).is_some_and(|it| it.kind == kind && self.string(it.name) == name.as_bytes());
        self.by_name.iter_hash(FxBuildHasher.hash_one(name.as_bytes())).copied().filter(is_it).min()
    }

    fn named(&self, kind: u32, name: &str) -> Option<Type<'a>> {
        self.get(self.id(kind, name)?)
    }

    /// The id by which a program names it.
    pub fn tracepoint(&self, name: &str) -> Option<u32> {
        self.id(TYPEDEF, &format!("btf_trace_{name}"))
    }

    /// The id of a function whose name starts with `bpf_`.
    pub fn function(&self, name: &str) -> Option<u32> {
        self.id(FUNCTION, name)
    }

    pub fn size(&self, structure: &str) -> Option<u32> {
        Some(self.named(STRUCT, structure)?.size_or_type)
    }

    pub fn constant(&self, enumeration: &str, name: &str) -> Option<u32> {
        let mut values = self.named(ENUM, enumeration)?.items.chunks_exact(8);
        values.find_map(|mut value| (self.string(value.get_u32_le()) == name.as_bytes()).then(|| value.get_u32_le()))
    }

    /// The offset in bytes of `structure.field.field`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let mut names = path.split('.');
        let start = (0, self.named(STRUCT, names.next()?)?);
        let step = |(offset, outer): (u32, _), name| {
            let (inner_offset, inner) = self.member(outer, name)?;
            Some((offset.checked_add(inner_offset)?, inner))
        };
        Some(names.try_fold(start, step)?.0)
    }

    /// The members of an anonymous member count as the outer type's own.
    fn member(&self, outer: Type<'a>, name: &str) -> Option<(u32, Type<'a>)> {
        let (mut waiting, mut seen) = (vec![(0u32, outer)], FxHashSet::default());
        while let Some((start, outer)) = waiting.pop() {
            for mut member in outer.items.chunks_exact(12).filter(|_| matches!(outer.kind, STRUCT | UNION)) {
                let (own_name, id) = (member.get_u32_le(), member.get_u32_le());
                let offset = start.checked_add((member.get_u32_le() & 0xff_ffff) / 8)?;
                if own_name != 0 && self.string(own_name) == name.as_bytes() {
                    return Some((offset, self.underlying(id)?));
                } else if own_name == 0 && seen.insert(id) {
                    waiting.extend(self.underlying(id).map(|inner| (offset, inner)));
                }
            }
        }
        None
    }

    /// The type behind any typedefs and qualifiers.
    fn underlying(&self, id: u32) -> Option<Type<'a>> {
        let chain = std::iter::successors(self.get(id), |alias| self.get(alias.size_or_type));
        chain.take(MAX_ALIASES).find(|found| !matches!(found.kind, TYPEDEF..=RESTRICT | TYPE_TAG))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_that_contain_themselves_end_the_search() {
        // Struct `a` has itself as an anonymous member, `b` of a typedef of itself, and `c` at byte 8.
        let types = [1, STRUCT << 24 | 3, 16, 0, 1, 0, 3, 2, 32, 5, 1, 64, 0, TYPEDEF << 24, 2];
        let (strings, length) = (b"\0a\0b\0c\0", size_of_val(&types) as u32);
        let header = [u32::from(MAGIC), 24, 0, length, length, strings.len() as u32];
        let data: Vec<u8> = header.into_iter().chain(types).flat_map(u32::to_le_bytes).chain(*strings).collect();
        let known = KernelTypes::parse(&data).unwrap();
        assert_eq!(["a.c.c", "a.b", "a.d"].map(|path| known.offset(path)), [Some(16), None, None]);
    }
}
