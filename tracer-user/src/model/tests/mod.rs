//! The model on synthetic events: particular orders here, and any order against a naive model in `property`.

mod cgroup;
mod course;
mod forks;
mod growth;
mod mending;
mod naive;
mod property;
mod recycling;
mod removal;
mod sampled;

use super::{Circumstances, Model, Moment};
use crate::arch::page_size;
use crate::event::*;
use crate::metric::{Metric, Quality};
use crate::profile::{Backend, Blame, Cut, Detail, Frame, FrameKind, Mode, Profile, Settings, System, View};

const SPACE: SpaceId = SpaceId(1);

fn start(space: u32, birth: Birth) -> Event {
    Event::Process(ProcessEvent::Start { process: ProcessKey(space), pid: space, space: SpaceId(space), birth })
}

fn exec() -> Birth {
    Birth::Exec(Program { command: ["program".to_owned()].into(), executable: "/program".into(), program_break: 0 })
}

fn found() -> Birth {
    let Birth::Exec(program) = exec() else { unreachable!() };
    Birth::Found { parent: ProcessKey(0), program }
}

fn map(span: Span, backing: Backing, purpose: Purpose, stack: u32, fixed: bool) -> MapEvent {
    let mapping = NewMapping { backing, stack: Some(StackId(stack)), ..NewMapping::private(span, purpose) };
    MapEvent::Map { mapping, fixed }
}

fn level(space: SpaceId, counter: Counter, pages: u64, cause: Cause) -> Event {
    Event::Level { space, counter, bytes: pages * page_size(), page_table_bytes: 0, cause }
}

fn fault(page: u64, stack: u32, in_allocator: bool) -> Cause {
    Cause::Fault { address: page * page_size(), stack: Some(StackId(stack)), in_allocator }
}

fn alloc(address: Address, size: u64, stack: u32, resized: bool) -> HeapEvent {
    HeapEvent::Alloc { address, size, stack: Some(StackId(stack)), resized }
}

fn profile(events: impl IntoIterator<Item = Event>) -> Profile {
    profile_with(Sharing::Charged, events)
}

fn profile_with(sharing: Sharing, events: impl IntoIterator<Item = Event>) -> Profile {
    let mut model = model_with(sharing, events);
    let end = model.take_ending();
    named(&model, &end, Detail::Whole, &circumstances())
}

fn model_with(sharing: Sharing, events: impl IntoIterator<Item = Event>) -> Model {
    let mut model = Model::new(sharing);
    for (time, event) in (1..).zip([Event::File { path: "/file".into() }, start(1, exec())].into_iter().chain(events)) {
        model.accept(time, event);
    }
    model
}

/// Stack number 7 is the one frame `7`.
fn named(model: &Model, moment: &Moment, detail: Detail, around: &Circumstances) -> Profile {
    let draft = model.draft(moment, detail, around);
    draft.finish(|stack, calls| (calls.push(None, Frame::bare(FrameKind::Function, stack.0.to_string())), None))
}

fn circumstances() -> Circumstances {
    Circumstances {
        command: Vec::new(),
        own_code: Vec::new(),
        backend: Backend::Ebpf,
        settings: Settings {
            mode: Mode::Run,
            heap: true,
            hold: true,
            stacks: true,
            blame: Blame::Allocation,
            memory_limit_bytes: None,
            fixed_addresses: false,
        },
        system: System {
            architecture: String::new(),
            kernel: String::new(),
            memory_total_bytes: 1,
            page_size_bytes: page_size(),
            cpus: 1,
        },
        exit: None,
        end_ns: 0,
        lost_events: 0,
        guessed_stacks: 0,
        probe_cost_ns: None,
        highest_levels: Vec::new(),
    }
}

/// A view's value for each root frame.
fn by_root(profile: &Profile, metric: Metric, blame: Blame) -> std::collections::BTreeMap<String, u64> {
    let mut roots = std::collections::BTreeMap::new();
    for (site, value) in profile.parts(View { metric, blame }) {
        *roots.entry(profile.calls.stack(site.stack).last().unwrap().name.to_string()).or_default() += value;
    }
    roots
}

#[track_caller]
fn assert_holders(profile: &Profile, metric: Metric, expected: &[(&str, u64)]) {
    assert_eq!(
        by_root(profile, metric, Blame::Allocation),
        expected.iter().map(|&(name, value)| (name.to_owned(), value)).collect()
    );
}

fn private(pages: Span, stack: u32) -> Event {
    Event::Map(
        SPACE,
        map(pages.start * page_size()..pages.end * page_size(), Backing::Private, Purpose::General, stack, false),
    )
}

#[test]
fn an_unmap_that_arrives_after_its_address_is_reused_removes_the_old_mapping() {
    let late = Event::Map(SPACE, MapEvent::Unmap(page_size()..5 * page_size()));
    let profile = profile([private(1..5, 1), private(3..5, 2), late, private(10..20, 3)]);
    assert_holders(&profile, Metric::PeakVirtualAnon, &[("2", 2 * page_size()), ("3", 10 * page_size())]);
}

#[test]
fn a_move_that_arrives_after_its_source_is_reused_takes_its_own_pages() {
    let late = MapEvent::Remap {
        from: page_size()..2 * page_size(),
        to: 8 * page_size()..9 * page_size(),
        fixed: false,
        keep_source: false,
    };
    let touch = |pages| level(SPACE, Counter::Anon, pages, fault(1, 9, false));
    let profile = profile([private(1..2, 1), touch(1), private(1..2, 2), Event::Map(SPACE, late), touch(2)]);
    assert_holders(&profile, Metric::PeakAnon, &[("1", page_size()), ("2", page_size())]);
}

#[test]
fn realloc_replaces_its_block_in_one_step_even_when_the_address_is_reused_meanwhile() {
    let calls = [
        (1, alloc(100, 50, 1, false)),
        (1, HeapEvent::ReallocBegin { address: 100 }),
        (2, alloc(100, 10, 2, false)),
        (1, alloc(500, 70, 3, true)),
    ];
    let profile = profile(calls.map(|(thread, call)| Event::Heap(SPACE, ThreadKey(thread), call)));
    assert_holders(&profile, Metric::PeakHeap, &[("2", 10), ("3", 70)]);
    assert_holders(&profile, Metric::HeapUnfreed, &[("2", 10), ("3", 70)]);
}

#[test]
fn a_peak_inside_calloc_belongs_to_the_block_that_it_returns() {
    let arena = Event::Map(SPACE, map(0..4 * page_size(), Backing::Private, Purpose::Allocator, 1, false));
    let block = Event::Heap(SPACE, ThreadKey(1), alloc(16, page_size(), 2, false));
    let profile = profile([arena, level(SPACE, Counter::Anon, 1, fault(0, 2, true)), block]);
    assert_holders(&profile, Metric::PeakAnon, &[("2", page_size() - 16), ("[allocator slack]", 16)]);
}

#[test]
fn pages_that_the_kernel_took_unseen_scale_the_stacks_down() {
    let touch = |page, pages| level(SPACE, Counter::Anon, pages, fault(page, 9, false));
    let reclaim = level(SPACE, Counter::Anon, 0, Cause::Outside);
    let profile =
        profile([private(0..1, 1), private(1..4, 2), touch(0, 1), reclaim, touch(1, 1), touch(2, 2), touch(3, 3)]);
    assert_holders(&profile, Metric::PeakAnon, &[("1", 3 * page_size() / 4), ("2", 9 * page_size() / 4)]);
    assert_eq!(profile.report.scaled_down_bytes[&Metric::PeakAnon], page_size());
}

#[test]
fn a_notable_share_under_stacks_that_a_busy_collector_cut_is_warned_of() {
    let warnings = |(cut_pages, blame): (u64, Blame)| {
        let toucher = |page| if page < cut_pages { 1 } else { 2 };
        let touches = (0..10_000).map(|page| level(SPACE, Counter::Anon, page + 1, fault(page, toucher(page), false)));
        let mut model = model_with(Sharing::Charged, [private(0..10_000, 3)].into_iter().chain(touches));
        let (end, mut around) = (model.take_ending(), circumstances());
        around.settings.blame = blame;
        let profile = model.draft(&end, Detail::Whole, &around).finish(|StackId(stack), calls| {
            (calls.push(None, Frame::generated()), (stack == 1).then_some(Cut::CollectorBusy))
        });
        profile.report.warnings.iter().filter(|warning| warning.contains("[cut: collector busy]")).count()
    };
    assert_eq!([(490, Blame::Touch), (510, Blame::Touch), (510, Blame::Allocation)].map(warnings), [0, 1, 0]);
}

#[test]
fn a_lost_free_cannot_raise_the_heap() {
    let block = |address| Event::Heap(SPACE, ThreadKey(1), alloc(address, 50, 1, false));
    let metrics = profile([block(100), Event::Lost(Loss::Heap), block(200)]).report.metrics;
    assert_eq!((metrics[&Metric::PeakHeap].value, metrics[&Metric::PeakHeap].quality), (Some(50), Quality::Incomplete));
    assert_eq!(metrics[&Metric::PeakAnon].quality, Quality::Exact);
}

#[test]
fn the_footprint_counts_a_forks_pages_only_once_it_copies_them() {
    let charged = |pages: i64| {
        Event::Sharing(SharingEvent::Charged {
            counter: Counter::Anon,
            total_bytes: pages * page_size() as i64,
            space: SpaceId(2),
            delta_bytes: 0,
        })
    };
    let fork = [level(SPACE, Counter::Anon, 10, Cause::Start), start(2, Birth::Fork { parent: ProcessKey(1) })];
    let report =
        profile(fork.into_iter().chain([level(SpaceId(2), Counter::Anon, 10, Cause::Start), charged(3)])).report;
    assert_eq!(
        [report.value(Metric::PeakAnon), report.value(Metric::PeakFootprint)],
        [Some(20 * page_size()), Some(13 * page_size())]
    );
}
