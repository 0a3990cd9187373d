//! What forks share, while events are being lost and afterwards.

use super::*;

const CHILD: SpaceId = SpaceId(2);

/// A parent and its fork have ten pages in common, and have added two and three while the levels were lost.
fn after_lost_levels(sharing: Sharing, mended: &[Event]) -> [Option<u64>; 2] {
    let events = [
        level(SPACE, Counter::Anon, 10, Cause::Start),
        start(2, Birth::Fork { parent: ProcessKey(1) }),
        level(CHILD, Counter::Anon, 10, Cause::Start),
        Event::Lost(Loss::Levels),
        level(SPACE, Counter::Anon, 12, Cause::Other),
        level(CHILD, Counter::Anon, 13, Cause::Other),
    ];
    let report = profile_with(sharing, events.into_iter().chain(mended.iter().cloned())).report;
    [Metric::PeakFootprint, Metric::EndFootprint].map(|metric| report.value(metric).map(|bytes| bytes / page_size()))
}

#[test]
fn lost_levels_do_not_make_shared_pages_count_twice() {
    let mended = [Event::Sharing(SharingEvent::Settled { unplaced_bytes: 0 }), Event::Mended];
    for sharing in [Sharing::Charged, Sharing::Inferred] {
        assert_eq!(after_lost_levels(sharing, &[]), [Some(13); 2], "{sharing:?}: the larger one's");
        assert_eq!(after_lost_levels(sharing, &mended), [Some(15); 2], "{sharing:?}");
    }
}
