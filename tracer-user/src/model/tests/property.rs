//! Properties of the model over random, seeded sequences.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::naive::{Action, Naive, PAGES, VIEWS};
use super::*;
use crate::arch::page_size;

fn pages() -> impl Strategy<Value = Span> {
    (0..PAGES, prop_oneof![1..8u64, 1..PAGES]).prop_map(|(start, length)| start..start + length)
}

fn block() -> impl Strategy<Value = (Address, u64, u32)> {
    (0..PAGES * page_size(), prop_oneof![0..100u64, 0..3 * page_size(), 0..90 * page_size()], 0..5u32)
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (pages(), any::<[bool; 2]>(), 0..5u32).prop_map(|(pages, [file, allocator], stack)| Action::Map { pages, file, allocator, stack }),
        1 => pages().prop_map(Action::Unmap),
        1 => pages().prop_map(Action::Discard),
        1 => (pages(), any::<bool>()).prop_map(|(pages, accessible)| Action::Protect(pages, accessible)),
        2 => (0..PAGES, 0..PAGES).prop_map(|(from, to)| Action::Move { from, to }),
        24 => (0..PAGES, any::<bool>(), 0..5u32).prop_map(|(page, write, stack)| Action::Touch { page, write, stack }),
        6 => block().prop_map(|(address, size, stack)| Action::Alloc { address, size, stack }),
        2 => (0..4usize).prop_map(Action::Free),
        2 => (0..4usize, block()).prop_map(|(which, (address, size, stack))| Action::Realloc { which, address, size, stack }),
    ]
}

fn inode(number: u64) -> Inode {
    Inode { file: FileId(0), volume: None, number }
}

fn any_map_event() -> impl Strategy<Value = MapEvent> {
    let span = || pages().prop_map(|pages| pages.start * page_size()..pages.end * page_size());
    let backing = select(&[
        Backing::Private,
        Backing::SharedAnonymous,
        Backing::File(FileId(0), FileKind::Disk),
        Backing::File(FileId(0), FileKind::Memory),
        Backing::File(FileId(0), FileKind::Ring),
        Backing::Kernel,
    ]);
    let purpose =
        select(&[Purpose::General, Purpose::Allocator, Purpose::MainStack, Purpose::Image, Purpose::Segment(0)]);
    prop_oneof![
        4 => (span(), backing, purpose, 0..5u32, any::<bool>(), 0..3u64).prop_map(|(span, backing, purpose, stack, fixed, number)| {
            let (contents, stack) = ((number > 0).then_some(Contents { inode: inode(number), offset: 0 }), Some(StackId(stack)));
            MapEvent::Map { mapping: NewMapping { backing, contents, stack, ..NewMapping::private(span, purpose) }, fixed }
        }),
        2 => (span(), select(&[Purpose::General, Purpose::Allocator])).prop_map(|(span, purpose)| MapEvent::Existing(NewMapping::private(span, purpose))),
        1 => span().prop_map(MapEvent::Unmap),
        1 => span().prop_map(MapEvent::Discard),
        1 => span().prop_map(MapEvent::Punch),
        1 => span().prop_map(MapEvent::LazyFree),
        1 => Just(MapEvent::Detach(0)),
        2 => (span(), any::<bool>(), any::<Option<bool>>()).prop_map(|(span, is_locked, later)| MapEvent::Lock { span, is_locked, populates: is_locked, later, stack: None }),
        1 => (span(), any::<bool>()).prop_map(|(span, anon)| MapEvent::Resident { span, anon }),
        1 => (span(), any::<bool>()).prop_map(|(span, accessible)| MapEvent::Protect { span, accessible }),
        2 => (span(), span(), any::<[bool; 2]>()).prop_map(|(from, to, [fixed, keep_source])| MapEvent::Remap { from, to, fixed, keep_source }),
        1 => (0..PAGES * page_size(), any::<bool>()).prop_map(|(address, by_allocator)| MapEvent::Break { address, by_allocator, stack: None }),
        2 => (span(), 0..50u64, 0..50u64).prop_map(|(span, anon_pages, backed_pages)| MapEvent::Populate { span, anon_pages, backed_pages, stack: None }),
    ]
}

/// Events that need not make any sense together, as after a loss.
fn any_event() -> impl Strategy<Value = Event> {
    let space = || (1..4u32).prop_map(SpaceId);
    let address = || (0..12u64).prop_map(|slot| slot * 30_000);
    let call = prop_oneof![
        3 => (address(), block(), any::<bool>()).prop_map(|(address, (_, size, stack), resized)| alloc(address, size, stack, resized)),
        1 => address().prop_map(|address| HeapEvent::Free { address }),
        1 => address().prop_map(|address| HeapEvent::ReallocBegin { address }),
        1 => any::<bool>().prop_map(|freed| HeapEvent::ReallocEnd { freed }),
    ];
    let cause = prop_oneof![
        6 => (0..PAGES, 0..5u32, any::<bool>()).prop_map(|(page, stack, inside)| fault(page, stack, inside)),
        1 => select(&[Cause::Start, Cause::Outside, Cause::Other]),
    ];
    let counter =
        select(&[Counter::Anon, Counter::Anon, Counter::File, Counter::Shmem, Counter::Swap, Counter::Hugetlb]);
    let written = (space(), 0..PAGES).prop_map(|(space, pages)| Resize::Written {
        space,
        most_bytes: pages * page_size(),
        stack: None,
    });
    let resize = prop_oneof![written, Just(Resize::Found), Just(Resize::Shrunk), Just(Resize::ShrunkOutside)];
    let death = Death { status: 9, oom_victim: true };
    prop_oneof![
        20 => (space(), counter, 0..PAGES, cause).prop_map(|(space, counter, pages, cause)| level(space, counter, pages, cause)),
        20 => (space(), any_map_event()).prop_map(|(space, event)| Event::Map(space, event)),
        20 => (space(), 0..2u32, call).prop_map(|(space, thread, call)| Event::Heap(space, ThreadKey(thread), call)),
        8 => (space(), 0..PAGES).prop_map(|(space, page)| Event::WriteFault { space, address: page * page_size(), stack: None }),
        3 => (1..3u64, 0..3u64, resize).prop_map(|(number, size, cause)| Event::Sharing(SharingEvent::MemoryFile { inode: inode(number), bytes: size * 20 * page_size(), cause })),
        2 => (space(), vec((0..3u64, 1..2u64 << 20), 0..3)).prop_map(|(space, list)| Event::Kernel(KernelEvent::Buffers(space, list))),
        4 => (1..4u32, 1..4u32).prop_map(|(space, parent)| start(space, Birth::Fork { parent: ProcessKey(parent) })),
        2 => (1..4u32).prop_map(|space| start(space, found())),
        4 => (space(), space(), pages()).prop_filter_map("none lends to itself", |(space, lender, pages)| (space != lender).then_some(Event::Sharing(SharingEvent::Borrowed { space, span: pages.start * page_size()..pages.end * page_size(), lender, from: pages.start / 2 * 2 * page_size() }))),
        1 => (space(), 1..3u64, 0..40u64, pages()).prop_map(|(space, number, size, pages)| Event::Sharing(SharingEvent::Kept(KeptMemory { space, inode: inode(number), bytes: size * page_size(), filled: vec![pages.start * page_size()..pages.end * page_size(), 0..page_size()] }))),
        1 => Just(Event::Sharing(SharingEvent::Settled { unplaced_bytes: 0 })),
        1 => (1..4u32).prop_map(move |process| Event::Process(ProcessEvent::End { process: ProcessKey(process), death })),
        1 => space().prop_map(|space| Event::Process(ProcessEvent::SpaceGone { space, mapped_bytes: None })),
        1 => select(&[Loss::Heap, Loss::Levels, Loss::Mappings, Loss::Processes]).prop_map(Event::Lost),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn peaks_and_their_stacks_match_a_naive_model(actions in vec((0..2usize, action()), 0..200)) {
        let mut naive = Naive::default();
        for (space, action) in actions {
            naive.act(space, action);
        }
        let profile = profile([start(2, exec())].into_iter().chain(naive.events.clone()));
        for ((metric, blame), expected) in VIEWS.into_iter().zip(&naive.peaks) {
            prop_assert_eq!(&by_root(&profile, metric, blame), expected, "{} by {:?}", metric, blame);
            prop_assert_eq!(profile.report.value(metric), Some(expected.values().sum()));
        }
        for (end, peak) in [(Metric::EndAnon, Metric::PeakAnon), (Metric::EndRss, Metric::PeakRss)] {
            for blame in Blame::ALL {
                prop_assert_eq!(by_root(&profile, end, blame), naive.holders(peak, blame), "{} by {:?}", end, blame);
            }
        }
        prop_assert_eq!(by_root(&profile, Metric::HeapUnfreed, Blame::Allocation), naive.holders(Metric::PeakHeap, Blame::Allocation));
    }

    #[test]
    fn stacks_add_up_to_their_metric_for_any_events(events in vec(any_event(), 0..200), sharing in select(&[Sharing::Charged, Sharing::Inferred, Sharing::Sampled])) {
        let is_sent = |event: &Event| sharing != Sharing::Sampled || !matches!(event, Event::Sharing(SharingEvent::Settled { .. }));
        let profile = profile_with(sharing, events.into_iter().filter(is_sent));
        for &metric in Metric::ALL.iter().filter(|metric| metric.has_stacks()) {
            for blame in [Blame::Allocation, Blame::Touch] {
                prop_assert_eq!(Some(by_root(&profile, metric, blame).values().sum()), profile.report.value(metric), "{} by {:?}", metric, blame);
            }
        }
    }
}
