//! Field offsets and constants from the kernel's type information.
//!
//! rustc emits no CO-RE relocations and aya does not expose members, so this skims the format itself.

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;
use rustc_hash::{FxHashMap, FxHashSet};
use zerocopy::IntoBytes;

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

struct Type<'a> {
    kind: u32,
    /// A size, or the type that this one refers to.
    size_or_type: u32,
    items: &'a [u8],
}

pub struct KernelTypes<'a> {
    types: Vec<Type<'a>>,
    strings: &'a [u8],
    /// Structs, enums, typedefs and the functions for BPF.
    by_name: FxHashMap<(u32, &'a [u8]), usize>,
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
        let (mut rest, strings) = (section()?, section()?);
        let void = Type { kind: 0, size_or_type: 0, items: &[] };
        let mut known = Self { types: vec![void], strings, by_name: FxHashMap::default() };
        while rest.has_remaining() {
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
            let items = rest.split_off(..length).context("a type is cut short")?;
            let is_for_bpf = || strings.get(name as usize..).is_some_and(|name| name.starts_with(b"bpf_"));
            if name != 0 && (matches!(kind, STRUCT | ENUM | TYPEDEF) || (kind == FUNCTION && is_for_bpf())) {
                known.by_name.entry((kind, known.string(name))).or_insert(known.types.len());
            }
            known.types.push(Type { kind, size_or_type, items });
        }
        Ok(known)
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        self.strings
            .get(offset as usize..)
            .and_then(|rest| rest.split(|&letter| letter == 0).next())
            .unwrap_or_default()
    }

    fn named(&self, kind: u32, name: &str) -> Option<&Type<'a>> {
        self.by_name.get(&(kind, name.as_bytes())).map(|&index| &self.types[index])
    }

    /// BTF in which these tracepoints and the task iterator keep their ids, and every other type is a bare pointer.
    /// That is all that aya looks up, and it parses it in a tenth of the time.
    pub fn abridged<'b>(&self, tracepoints: impl Iterator<Item = &'b str>) -> Vec<u8> {
        const HEADER_BYTES: u32 = 24;
        let names = tracepoints.map(|name| (TYPEDEF, format!("btf_trace_{name}")));
        let (mut types, mut strings) = (Vec::new(), vec![0]);
        for (kind, name) in names.chain([(FUNCTION, "bpf_iter_task".to_owned())]) {
            let Some(&id) = self.by_name.get(&(kind, name.as_bytes())) else { continue };
            types.resize(id.max(types.len()), [0, POINTER << 24, 0]);
            types[id - 1] = [strings.len() as u32, kind << 24, 0];
            strings.extend(name.bytes().chain([0]));
        }
        let (version, type_bytes) = (1, types.as_bytes().len() as u32);
        let header = [u32::from(MAGIC) | version << 16, HEADER_BYTES, 0, type_bytes, type_bytes, strings.len() as u32];
        [header.as_bytes(), types.as_bytes(), &strings].concat()
    }

    pub fn has_tracepoint(&self, name: &str) -> bool {
        self.named(TYPEDEF, &format!("btf_trace_{name}")).is_some()
    }

    /// The id of a function whose name starts with `bpf_`.
    pub fn function(&self, name: &str) -> Option<u32> {
        self.by_name.get(&(FUNCTION, name.as_bytes())).map(|&id| id as u32)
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
    fn member<'b>(&'b self, outer: &'b Type<'a>, name: &str) -> Option<(u32, &'b Type<'a>)> {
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
    fn underlying(&self, id: u32) -> Option<&Type<'a>> {
        let get = |id: u32| self.types.get(id as usize);
        let chain = std::iter::successors(get(id), |alias| get(alias.size_or_type));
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
