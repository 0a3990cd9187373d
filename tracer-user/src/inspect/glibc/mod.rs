//! glibc's malloc, from 2.28 on. Its structures are recognised by their shape, so it takes no symbols and no version.

mod arena;
mod caches;
mod chunks;
mod mapped;

use std::collections::BTreeMap;

use self::arena::Arena;
use self::caches::Caches;
use self::chunks::Stretch;
pub use self::mapped::Mapped;
use super::census::Census;
use crate::event::Span;
use crate::profile::inspection::{Allocator, Heap};

/// A thread's arena grows by heaps of up to this size, each aligned to it.
const HEAP_BYTES: u64 = 64 << 20;
/// With the tunable `hugetlb`, they are four huge pages, of 2 MiB or more.
const HEAP_ALIGNMENT: u64 = 8 << 20;
/// Two words come before a chunk's contents: the size of the one before it if that is free, and its own with flags.
const HEADER: u64 = 16;
const FLAGS: u64 = 7;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const IN_THREAD_ARENA: u64 = 4;

/// `None` if the process has never called glibc's malloc. `data` is where the main arena may be, and `brk` is its heap.
pub fn walk(census: &mut Census, data: &[Span], brk: Span) -> Option<(Heap, Mapped)> {
    let (main, around) = data.iter().find_map(|span| Some((Arena::find(&mut census.memory, span)?, span)))?;
    let mut arenas =
        BTreeMap::from([(main.top_field, (main, Vec::from_iter(Stretch::main(&mut census.memory, main, &brk))))]);
    let aligned = census.unclaimed.aligned(HEAP_ALIGNMENT);
    for stretch in aligned.into_iter().filter_map(|start| Stretch::of_thread(&mut census.memory, start)) {
        arenas.entry(stretch.arena.top_field).or_insert((stretch.arena, Vec::new())).1.push(stretch);
    }
    let next = |arena: &Arena| {
        arenas.range(arena.next..).next().map(|(_, (next, _))| next).filter(|next| arena.leads_to(next))
    };
    let has_fast_bins =
        arenas.values().any(|(arena, _)| next(arena).is_some_and(|next| next.has_fast_bins(arena.next)));
    let (mut heap, mut caches) = (Heap::new(Allocator::Glibc), Caches::default());
    for (arena, stretches) in arenas.values() {
        let before = heap.free_bytes;
        if has_fast_bins {
            caches.add_fast_bins(&mut census.memory, arena);
        }
        stretches.iter().for_each(|stretch| stretch.walk(census, &mut heap, &mut caches));
        heap.free_bytes_by_arena.push(heap.free_bytes.saturating_sub(before));
        // A heap's first page can be swapped out. Where the break cannot move, nothing leads to the main arena's mappings.
        let missing = arena.system_bytes.saturating_sub(stretches.iter().map(Stretch::bytes).sum());
        census.unread_bytes =
            census.unread_bytes.saturating_add(missing + if next(arena).is_some() { 0 } else { HEAP_BYTES });
    }
    caches.finish(census, &mut heap);
    heap.free_bytes_by_arena.sort_unstable_by(|first, second| second.cmp(first));
    Some((heap, Mapped::expected(&mut census.memory, around, &brk)))
}
