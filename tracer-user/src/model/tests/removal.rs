//! One picture of the holders, across the end of the heap probes.

use super::*;

const BLOCK: u32 = 2;
const TOUCHER: u32 = 3;
const LATER: u32 = 4;

fn touch(page: u64, level_pages: u64, stack: u32) -> Event {
    level(SPACE, Counter::Anon, level_pages, fault(page, stack, false))
}

/// A block of two pages that other code has touched, and then the end of the probes.
fn across_removal(later: impl IntoIterator<Item = Event>) -> Profile {
    let arena = Event::Map(SPACE, map(0..8 * page_size(), Backing::Private, Purpose::Allocator, 1, false));
    let block = Event::Heap(SPACE, ThreadKey(1), alloc(page_size(), 2 * page_size(), BLOCK, false));
    let removal = Event::Process(ProcessEvent::ProbesRemoved { keeps_blame: true });
    profile([arena, block, touch(1, 1, TOUCHER), touch(2, 2, TOUCHER), removal].into_iter().chain(later))
}

#[test]
fn blocks_keep_their_pages_and_later_pages_go_by_touch() {
    assert_holders(
        &across_removal([touch(5, 3, LATER)]),
        Metric::PeakAnon,
        &[("2", 2 * page_size()), ("4", page_size())],
    );
}

#[test]
fn a_peak_from_before_stays_by_allocation() {
    let profile = across_removal([
        Event::Map(SPACE, MapEvent::Unmap(0..4 * page_size())),
        level(SPACE, Counter::Anon, 0, Cause::Other),
    ]);
    assert_holders(&profile, Metric::PeakAnon, &[("2", 2 * page_size())]);
}

#[test]
fn a_large_block_takes_over_the_pages_that_it_reuses() {
    let claim =
        Event::LargeBlock { space: SPACE, span: 2 * page_size() + 16..4 * page_size(), stack: Some(StackId(5)) };
    let profile = across_removal([claim, touch(5, 3, LATER)]);
    assert_holders(&profile, Metric::PeakAnon, &[("2", page_size()), ("4", page_size()), ("5", page_size())]);
}

#[test]
fn pages_that_a_fork_shares_count_once_while_the_probes_go() {
    let touches = (0..8).map(|page| level(SPACE, Counter::Anon, page + 1, fault(page, 2, false)));
    let fork = [start(2, Birth::Fork { parent: ProcessKey(1) }), level(SpaceId(2), Counter::Anon, 8, Cause::Start)];
    let removal = Event::Process(ProcessEvent::ProbesRemoved { keeps_blame: true });
    let events = [private(0..8, 1)].into_iter().chain(touches).chain(fork).chain([removal]);
    assert_eq!(profile_with(Sharing::Inferred, events).report.value(Metric::PeakFootprint), Some(8 * page_size()));
}
