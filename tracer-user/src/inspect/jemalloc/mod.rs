//! jemalloc, from 5.1 on, under any prefix and without symbols.
//!
//! It keeps all that it knows in *base blocks*, and among that is a record for each of its extents.

mod caches;
mod extents;

use rustc_hash::FxHashSet;

use self::extents::{BITMAP, Build, Use};
use super::census::Census;
use super::memory::Memory;
use crate::arch::ADDRESS_SPACE_BYTES;
use crate::event::{Address, Span};
use crate::inspect::pages::PAGE;
use crate::profile::inspection::{Allocator, Heap};

const BASE_ALIGNMENT: u64 = 2 << 20;
const RECORD_ALIGNMENT: usize = 64;
/// The most that one thread's cache holds, with the default options.
pub const THREAD_CACHE_BYTES: u64 = 5 << 20;

/// A base block starts with its size, the next one, and a record of its own unused end.
fn base_block(memory: &mut Memory, start: Address) -> Option<Span> {
    let [size, next, _, unused, unused_bytes] = memory.words(start)?;
    let end = start
        + Some(size)
            .filter(|size| (1..ADDRESS_SPACE_BYTES).contains(size) && (size | next).is_multiple_of(BASE_ALIGNMENT))?;
    (unused > start && unused.checked_add(unused_bytes) == Some(end)).then_some(start..end)
}

fn each_record(census: &mut Census, base: &Span, mut visit: impl FnMut(&mut Census, Address)) {
    let mut from = base.start;
    while let Some(page) = census.memory.resident.first_from(from).filter(|&page| page < base.end) {
        (page..page + PAGE).step_by(RECORD_ALIGNMENT).for_each(|record| visit(census, record));
        from = page + PAGE;
    }
}

/// For each build, how many of a base block's first records are live extents by its rules.
fn votes(census: &mut Census, base: &Span, builds: &[Build]) -> Vec<usize> {
    let mut votes = vec![0; builds.len()];
    each_record(census, &(base.start..base.end.min(base.start + 4 * BASE_ALIGNMENT)), |census, record| {
        for (build, votes) in builds.iter().zip(&mut votes) {
            *votes += usize::from(matches!(
                build.extent(&mut census.memory, record),
                Some((_, Use::Slab { .. } | Use::Large { .. }))
            ));
        }
    });
    votes
}

/// `None` if the process has no jemalloc that can be read.
pub fn walk(census: &mut Census) -> Option<Heap> {
    let mut heap = Heap::new(Allocator::Jemalloc);
    let aligned = census.unclaimed.aligned(BASE_ALIGNMENT);
    let found = |start| base_block(&mut census.memory, start).filter(|base| census.claim(&mut heap, base).is_some());
    let bases = Vec::from_iter(aligned.into_iter().filter_map(found));
    // A process can have several copies, each built in its own way. A block with few records goes by all of them.
    let known = extents::builds();
    let votes = Vec::from_iter(bases.iter().map(|base| votes(census, base, &known)));
    let in_all = Vec::from_iter((0..known.len()).map(|build| votes.iter().map(|votes| votes[build]).sum::<usize>()));
    let best = |votes: &Vec<usize>| (0..known.len()).rev().max_by_key(|&build| (votes[build], in_all[build]));
    let builds = Vec::from_iter(votes.iter().filter_map(best).map(|build| known[build]));
    let mut outside = census.unclaimed.clone();
    for (base, build) in bases.iter().zip(&builds) {
        each_record(census, base, |census, record| {
            if let Some((pages, _)) = build.extent(&mut census.memory, record) {
                outside.take(&pages);
            }
        });
    }
    let cached = (!bases.is_empty()).then(|| caches::blocks(&mut census.memory, &outside)).flatten();
    heap.cached_bytes = cached.as_ref().map(|_| 0);
    let cached = cached.unwrap_or_default();
    // A record that has been merged into another still describes its pages, so live extents go first.
    for is_live in [true, false] {
        for (base, build) in bases.iter().zip(&builds) {
            each_record(census, base, |census, record| match build.extent(&mut census.memory, record) {
                Some((pages, Use::Unused)) if !is_live => {
                    let bytes = census.unclaimed.take(&pages);
                    (heap.free_bytes, heap.returnable_bytes) = (heap.free_bytes + bytes, heap.returnable_bytes + bytes);
                }
                Some((pages, found)) if is_live => count_live(census, &mut heap, &cached, record, pages, found),
                _ => {}
            });
        }
    }
    (heap.blocks > 0).then_some(heap)
}

fn count_live(
    census: &mut Census,
    heap: &mut Heap,
    cached: &FxHashSet<Address>,
    record: Address,
    pages: Span,
    found: Use,
) {
    let count = |census: &mut Census, heap: &mut Heap, start: Address, size: u64| match &mut heap.cached_bytes {
        Some(bytes) if cached.contains(&start) => *bytes = bytes.saturating_add(size),
        _ => census.block(heap, start..start + size, start),
    };
    match found {
        Use::Unused => {}
        _ if census.claim(heap, &pages).is_none() => census.doubt(census.memory.resident.bytes_in(&pages)),
        Use::Large { start, size } => count(census, heap, start, size),
        Use::Slab { size, free } => {
            let (blocks, mut taken) = ((pages.end - pages.start) / size, 0u64);
            for group in 0..blocks.div_ceil(64) {
                // A set bit is a free block.
                let bits = census.memory.word(record + BITMAP + group * 8).unwrap_or(u64::MAX);
                for index in (group * 64..blocks.min(group * 64 + 64)).filter(|index| bits >> (index % 64) & 1 == 0) {
                    count(census, heap, pages.start + index * size, size);
                    taken += 1;
                }
            }
            census.doubt(taken.abs_diff(blocks - free) * size);
        }
    }
}
