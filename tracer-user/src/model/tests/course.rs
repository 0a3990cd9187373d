//! Sites over time, and phases.

use super::*;
use crate::profile::Stretch;

const MS: u64 = 1_000_000;

fn mark(process: u32, text: &str) -> Event {
    Event::Mark(ProcessKey(process), text.as_bytes().into())
}

/// A mapping of stack `stack` gets `pages` on top of `base`.
fn rise(base: u64, pages: u64, stack: u32) -> [Event; 2] {
    let cause = Cause::Faults {
        address: base * page_size(),
        pages: pages as u16,
        stack: Some(StackId(stack)),
        in_allocator: false,
    };
    [private(base..base + pages, stack), level(SPACE, Counter::Anon, base + pages, cause)]
}

fn fall(base: u64, pages: u64) -> [Event; 2] {
    [
        level(SPACE, Counter::Anon, base, Cause::Other),
        Event::Map(SPACE, MapEvent::Unmap(base * page_size()..(base + pages) * page_size())),
    ]
}

fn largest(profile: &Profile, stretch: &Stretch) -> (String, u64) {
    let part = stretch.highest.sites.iter().max_by_key(|part| part.1).unwrap();
    (profile.calls.frame(profile.sites[part.site()].stack).name.to_string(), part.1 / page_size())
}

#[test]
fn hours_stay_bounded_and_each_bump_keeps_its_own_peak_and_time() {
    let mut model = model_with(Sharing::Charged, rise(0, 20, 1));
    // A ripple each second, and now and then two bumps of 100 ms, three seconds apart.
    let is_bump = |second: u64| [500, 503].contains(&(second % 1000));
    for second in 1..4 * 3600 {
        let (pages, stack) = if is_bump(second) { (30 + second % 7, second as u32) } else { (1, 2) };
        rise(20, pages, stack).into_iter().for_each(|event| model.accept(second * 1000 * MS, event));
        fall(20, pages).into_iter().for_each(|event| model.accept((second * 1000 + 100) * MS, event));
    }
    let profile = named(&model, &model.present(), Detail::Whole, &circumstances());
    let stretches = &profile.course.stretches;
    assert!((800..=1026).contains(&stretches.len()), "{}", stretches.len());
    let at = |ms: u64| largest(&profile, &stretches[stretches.partition_point(|it| it.start_ns <= ms * MS) - 1]);
    for second in (1..4 * 3600).filter(|&second| is_bump(second)) {
        assert_eq!(at(second * 1000 + 50), (second.to_string(), 30 + second % 7));
        assert_eq!(at(second * 1000 + 20_000), ("1".to_owned(), 20));
    }
}

#[test]
fn the_calm_after_an_attach_is_a_stretch_of_its_own() {
    let mut model = model_with(Sharing::Charged, rise(0, 20, 1));
    model.finish_attaching();
    rise(20, 30, 2).into_iter().for_each(|event| model.accept(1000 * MS, event));
    let profile = named(&model, &model.present(), Detail::Whole, &circumstances());
    assert_eq!(largest(&profile, &profile.course.stretches[0]), ("1".to_owned(), 20));
}

#[test]
fn a_peak_has_the_block_that_comes_after_its_pages_and_goes_before_them() {
    let heap = |event| Event::Heap(SPACE, ThreadKey(1), event);
    let profile = profile([
        mark(1, "begin/x"),
        Event::Map(SPACE, map(0..4 * page_size(), Backing::Private, Purpose::Allocator, 1, false)),
        level(SPACE, Counter::Anon, 1, fault(0, 9, true)),
        heap(alloc(0, page_size(), 2, false)),
        heap(HeapEvent::Free { address: 0 }),
        mark(1, "end/x"),
    ]);
    let (stretch, phase) = (&profile.course.stretches[0], &profile.course.phases[0]);
    assert_eq!(largest(&profile, stretch), ("2".to_owned(), 1));
    assert_eq!(largest(&profile, &Stretch { highest: phase.at_peak.clone(), ..stretch.clone() }), ("2".to_owned(), 1));
}

#[test]
fn phases_in_any_order_have_the_levels_between_their_marks() {
    for seed in 1..200u64 {
        let mut state = seed;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % below
        };
        // With an even seed, an older process changes meanwhile. Each phase has its start, its peak and its end.
        let mut events = Vec::from_iter(seed.is_multiple_of(2).then(|| start(2, exec())));
        let (mut pages, mut expected, mut open) = (0, Vec::<[u64; 3]>::new(), Vec::<(u64, usize)>::new());
        for _ in 0..60 {
            let name = random(3);
            match random(4) {
                0 => {
                    events.push(mark(1, &format!("begin/{name}")));
                    open.push((name, expected.len()));
                    expected.push([pages; 3]);
                }
                1 => {
                    events.push(mark(1, &format!("end/{name}")));
                    open.iter().rposition(|&(other, _)| other == name).map(|position| open.remove(position));
                }
                2 => events.push(level(SpaceId(2), Counter::Anon, random(100), Cause::Other)),
                _ => {
                    pages = random(100);
                    events.push(level(SPACE, Counter::Anon, pages, Cause::Other));
                    open.iter().for_each(|&(_, index)| {
                        expected[index] = [expected[index][0], expected[index][1].max(pages), pages]
                    });
                }
            }
        }
        let metrics = [Metric::PeakFootprint, Metric::GrowthFootprint, Metric::RetainedFootprint];
        let phases = profile(events).report.phases;
        let found = phases.iter().map(|phase| metrics.map(|metric| phase.value(metric).unwrap() / page_size()));
        let expected = expected.into_iter().map(|[start, peak, end]| [peak, peak - start, end.saturating_sub(start)]);
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn growth_after_a_loss_is_not_measured() {
    let grow = |pages| level(SPACE, Counter::Anon, pages, Cause::Other);
    let events = [grow(50), Event::Lost(Loss::Levels), mark(1, "begin/x"), grow(51), mark(1, "end/x")];
    assert_eq!(profile(events).report.phases[0].value(Metric::GrowthFootprint), None);
}

#[test]
fn phases_past_the_limit_are_counted() {
    let report = profile((0..1030).map(|_| mark(1, "begin/x"))).report;
    assert_eq!((report.phases.len(), report.phases_left_out), (1024, 6));
}
