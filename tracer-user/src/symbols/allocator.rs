//! The functions of an allocator, and where to probe them.

use object::ReadRef;
use rustc_hash::FxHashMap;
use tracer_ebpf::state::Signature;

use super::module::{Elf, segments};
use super::prologue;

const FUNCTIONS: &[(&str, Signature)] = &[
    ("malloc", Signature::Size),
    ("free", Signature::Free),
    ("calloc", Signature::CountSize),
    ("realloc", Signature::BlockSize),
    ("reallocarray", Signature::BlockCountSize),
    ("memalign", Signature::AlignSize),
    ("aligned_alloc", Signature::AlignSize),
    ("posix_memalign", Signature::OutAlignSize),
    ("valloc", Signature::Size),
    ("pvalloc", Signature::Size),
    ("cfree", Signature::Free),
    ("free_sized", Signature::Free),
    ("free_aligned_sized", Signature::Free),
];

const PROLOGUE_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbePoint {
    /// In the file.
    pub offset: u64,
    pub signature: Signature,
}

impl ProbePoint {
    pub fn needs_return(&self) -> bool {
        self.signature != Signature::Free
    }
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|&(name, _)| name)
}

/// One point for each distinct function, given the ELF addresses of the names that the file defines.
pub(super) fn probe_points(elf: &Elf, defined: &FxHashMap<&str, u64>) -> Vec<ProbePoint> {
    if !defined.contains_key("malloc") {
        return Vec::new();
    }
    let segments = segments(elf);
    let locate = |&(name, signature): &(&str, Signature)| {
        let address = *defined.get(name)?;
        let (start, end) = segments.iter().find_map(|segment| {
            let start = segment.offsets.start.checked_add(address.checked_sub(segment.elf_address)?)?;
            segment.offsets.contains(&start).then_some((start, segment.offsets.end))
        })?;
        let code = elf.data().read_bytes_at(start, PROLOGUE_BYTES.min(end - start)).ok()?;
        Some(ProbePoint { offset: start + prologue::cheapest_probe(code, signature == Signature::Free), signature })
    };
    let mut points: Vec<_> = FUNCTIONS.iter().filter_map(locate).collect();
    points.sort_by_key(|point| point.offset);
    points.dedup_by_key(|point| point.offset);
    points
}
