//! The footprint where the kernel reports no charges, and samples say how much is shared.

use super::*;

const CHILD: SpaceId = SpaceId(2);

fn sample(duplicate_pages: u64, shmem_pages: u64) -> Event {
    Event::Sharing(SharingEvent::Sampled {
        duplicate_anon_bytes: duplicate_pages * page_size(),
        shmem_bytes: shmem_pages * page_size(),
    })
}

/// The footprint's peak in pages, and its quality, after a process with 10 pages has forked.
fn peak_after_fork(events: impl IntoIterator<Item = Event>) -> (u64, Quality) {
    let fork = [
        level(SPACE, Counter::Anon, 10, Cause::Start),
        start(2, Birth::Fork { parent: ProcessKey(1) }),
        level(CHILD, Counter::Anon, 10, Cause::Start),
    ];
    let peak = &profile_with(Sharing::Sampled, fork.into_iter().chain(events)).report.metrics[&Metric::PeakFootprint];
    (peak.value.unwrap() / page_size(), peak.quality)
}

#[test]
fn a_fork_shares_all_until_a_sample_shows_copies() {
    assert_eq!(peak_after_fork([]), (10, Quality::Approximate));
    assert_eq!(peak_after_fork([sample(6, 0)]), (14, Quality::Approximate));
    assert_eq!(peak_after_fork([sample(0, 0)]).0, 20);
}

#[test]
fn new_pages_count_without_a_sample_and_a_fork_shares_no_more_than_it_came_with() {
    let grown = level(CHILD, Counter::Anon, 15, Cause::Other);
    assert_eq!(peak_after_fork([grown.clone()]).0, 15);
    assert_eq!(peak_after_fork([sample(99, 0), level(SPACE, Counter::Anon, 12, Cause::Other), grown]).0, 17);
}

#[test]
fn what_a_fork_gives_up_is_no_longer_shared() {
    let pages = |count| level(CHILD, Counter::Anon, count, Cause::Other);
    assert_eq!(peak_after_fork([pages(2), pages(10)]).0, 18);
}

#[test]
fn shared_memory_is_at_least_the_largest_mapping_and_at_most_their_sum() {
    let mapped = || [level(SPACE, Counter::Shmem, 4, Cause::Other), level(CHILD, Counter::Shmem, 3, Cause::Other)];
    let peaks = [0, 5, 99].map(|pages| peak_after_fork(mapped().into_iter().chain([sample(10, pages)])).0);
    assert_eq!(peaks, [14, 15, 17]);
}

#[test]
fn one_process_needs_no_sample() {
    let report = profile_with(Sharing::Sampled, [level(SPACE, Counter::Anon, 10, Cause::Other)]).report;
    assert_eq!(report.metrics[&Metric::PeakFootprint].quality, Quality::Exact);
}
