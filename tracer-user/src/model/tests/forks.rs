//! Forks, copies and exits, against a kernel that knows every physical page and recounts them after each step.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::naive::Holders;
use super::*;

/// They lie around the border of two of the ledger's regions.
const PAGES: Span = 4090..4102;

#[derive(Clone, Debug)]
enum Action {
    Write { page: u64, stack: u32 },
    Alloc { address: Address, size: u64, stack: u32 },
    Free(usize),
    Discard(Span),
    Move { from: u64, to: u64 },
    Fork,
    Exit,
}

#[derive(Default)]
struct Physical {
    /// What it is booked as by allocation and by touch, if that no longer follows its maker's blocks.
    fixed: Option<[Holders; 2]>,
    original: Option<usize>,
}

#[derive(Clone, Default)]
struct Process {
    /// The index of each address's physical page, and who touched it first if that was in this process.
    pages: BTreeMap<u64, (usize, Option<u32>)>,
    blocks: Vec<(Address, u64, u32)>,
}

#[derive(Default)]
struct Kernel {
    physical: Vec<Physical>,
    processes: BTreeMap<u32, Process>,
    forks: u32,
    events: Vec<Event>,
    peak: [Holders; 2],
}

impl Process {
    fn booking(&self, page: u64, toucher: u32) -> [Holders; 2] {
        let mut held = Holders::from([("[allocator slack]".to_owned(), page_size())]);
        for &(start, size, stack) in &self.blocks {
            let inside = (start + size).min((page + 1) * page_size()).saturating_sub(start.max(page * page_size()));
            *held.entry(stack.to_string()).or_default() += inside;
            *held.get_mut("[allocator slack]").unwrap() -= inside;
        }
        [held, Holders::from([(toucher.to_string(), page_size())])]
    }
}

impl Kernel {
    fn holders(&self, physical: usize) -> usize {
        self.processes.values().flat_map(|process| process.pages.values()).filter(|page| page.0 == physical).count()
    }

    fn footprint(&self) -> [Holders; 2] {
        let (mut sums, mut seen) = (<[Holders; 2]>::default(), BTreeSet::new());
        for process in self.processes.values() {
            for (&page, &(physical, toucher)) in &process.pages {
                let booking = self.physical[physical].fixed.clone().or(toucher.map(|it| process.booking(page, it)));
                for (sum, parts) in sums.iter_mut().zip(booking.filter(|_| seen.insert(physical)).into_iter().flatten())
                {
                    parts
                        .into_iter()
                        .filter(|part| part.1 > 0)
                        .for_each(|(name, bytes)| *sum.entry(name).or_default() += bytes);
                }
            }
        }
        sums
    }

    /// The shared pages that the process has made in this range stay booked as they are now.
    fn fix(&mut self, id: u32, pages: Span) {
        for (&page, &(physical, toucher)) in self.processes[&id].pages.range(pages) {
            if let Some(toucher) = toucher.filter(|_| self.holders(physical) > 1) {
                self.physical[physical].fixed.get_or_insert(self.processes[&id].booking(page, toucher));
            }
        }
    }

    fn fix_block(&mut self, id: u32, address: Address, size: u64) {
        self.fix(id, address / page_size()..(address + size).div_ceil(page_size()));
    }

    /// After an exit, a page that only its maker has follows that one's blocks again, unless it doubles a live one.
    fn release_fixed(&mut self) {
        let made = self.processes.values().flat_map(|process| process.pages.values()).filter(|page| page.1.is_some());
        for (physical, _) in Vec::from_iter(made.copied()) {
            if self.holders(physical) == 1 && self.physical[physical].original.is_none_or(|it| self.holders(it) == 0) {
                self.physical[physical] = Physical::default();
            }
        }
    }

    fn report(&mut self, id: u32, cause: Cause) {
        let live: BTreeSet<_> = self.processes.values().flat_map(|it| it.pages.values()).map(|page| page.0).collect();
        let (space, total_bytes) = (SpaceId(id), live.len() as i64 * page_size() as i64);
        self.events.push(Event::Sharing(SharingEvent::Charged {
            counter: Counter::Anon,
            total_bytes,
            space,
            delta_bytes: 0,
        }));
        let pages = self.processes.get(&id).map_or(0, |process| process.pages.len());
        self.events.push(level(space, Counter::Anon, pages as u64, cause));
    }

    fn write(&mut self, id: u32, page: u64, stack: u32) {
        let new = self.physical.len();
        let Some(&(old, toucher)) = self.processes[&id].pages.get(&page) else {
            self.physical.push(Physical::default());
            self.processes.get_mut(&id).unwrap().pages.insert(page, (new, Some(stack)));
            return self.report(id, fault(page, stack, false));
        };
        self.events.push(Event::WriteFault {
            space: SpaceId(id),
            address: page * page_size() + 8,
            stack: Some(StackId(stack)),
        });
        if self.holders(old) > 1 {
            self.fix(id, page..page + 1);
            let writer = Holders::from([(stack.to_string(), page_size())]);
            self.physical.push(Physical { fixed: Some([writer.clone(), writer]), original: Some(old) });
            self.processes.get_mut(&id).unwrap().pages.insert(page, (new, toucher));
            self.report(id, Cause::Other);
        }
    }

    fn discard(&mut self, id: u32, pages: Span) {
        self.fix(id, pages.clone());
        self.processes.get_mut(&id).unwrap().pages.retain(|page, _| !pages.contains(page));
        self.report(id, Cause::Other);
        self.events
            .push(Event::Map(SpaceId(id), MapEvent::Discard(pages.start * page_size()..pages.end * page_size())));
    }

    fn act(&mut self, id: u32, action: Action) {
        let (space, process) = (SpaceId(id), self.processes[&id].clone());
        let is_free = |from, size| {
            process.blocks.iter().all(|&(start, length, _)| start + length <= from || from + size <= start)
        };
        match action {
            Action::Write { page, stack } => self.write(id, page, stack),
            Action::Alloc { address, size, stack } if is_free(address, size) => {
                self.fix_block(id, address, size);
                self.processes.get_mut(&id).unwrap().blocks.push((address, size, stack));
                self.events.push(Event::Heap(space, ThreadKey(id), alloc(address, size, stack, false)));
            }
            Action::Free(which) if which < process.blocks.len() => {
                let (address, size, _) = process.blocks[which];
                self.fix_block(id, address, size);
                self.processes.get_mut(&id).unwrap().blocks.remove(which);
                self.events.push(Event::Heap(space, ThreadKey(id), HeapEvent::Free { address }));
            }
            Action::Discard(pages) => self.discard(id, pages),
            Action::Move { from, to } if from != to => {
                self.discard(id, to..to + 1);
                self.fix(id, from..from + 1);
                let pages = &mut self.processes.get_mut(&id).unwrap().pages;
                pages.remove(&from).into_iter().for_each(|page| _ = pages.insert(to, page));
                let [from, to] = [from, to].map(|page| page * page_size()..(page + 1) * page_size());
                self.events.push(Event::Map(space, MapEvent::Remap { from, to, fixed: true, keep_source: true }));
            }
            Action::Fork => {
                self.forks += 1;
                let (child, pages) = (1 + self.forks, process.pages.iter().map(|(&at, page)| (at, (page.0, None))));
                self.processes.insert(child, Process { pages: pages.collect(), blocks: Vec::new() });
                self.events.push(start(child, Birth::Fork { parent: ProcessKey(id) }));
                self.report(child, Cause::Start);
            }
            Action::Exit if self.processes.len() > 1 => {
                self.fix(id, PAGES);
                self.processes.remove(&id);
                self.release_fixed();
                let death = Death { status: 0, oom_victim: false };
                self.events.push(Event::Process(ProcessEvent::End { process: ProcessKey(id), death }));
                self.report(id, Cause::Other);
                self.events.push(Event::Process(ProcessEvent::SpaceGone { space, mapped_bytes: None }));
            }
            _ => {}
        }
        let now = self.footprint();
        if now[0].values().sum::<u64>() > self.peak[0].values().sum() {
            self.peak = now;
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    let block =
        (PAGES.start * page_size()..(PAGES.end - 3) * page_size(), prop_oneof![1..200u64, 1..3 * page_size()], 0..5u32);
    prop_oneof![
        20 => (PAGES, 0..5u32).prop_map(|(page, stack)| Action::Write { page, stack }),
        5 => block.prop_map(|(address, size, stack)| Action::Alloc { address, size, stack }),
        3 => (0..3usize).prop_map(Action::Free),
        2 => (PAGES, 1..5u64).prop_map(|(page, count)| Action::Discard(page..page + count)),
        2 => (PAGES, PAGES).prop_map(|(from, to)| Action::Move { from, to }),
        3 => Just(Action::Fork),
        3 => Just(Action::Exit),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

    #[test]
    fn each_physical_page_has_one_stack(actions in vec((0..8usize, action()), 0..120)) {
        let arena = map(PAGES.start * page_size()..PAGES.end * page_size(), Backing::Private, Purpose::Allocator, 9, false);
        let mut kernel = Kernel { events: vec![Event::Map(SPACE, arena)], ..Kernel::default() };
        kernel.processes.insert(1, Process::default());
        for (which, action) in actions {
            let id = *kernel.processes.keys().cycle().nth(which).unwrap();
            kernel.act(id, action);
        }
        for sharing in [Sharing::Charged, Sharing::Inferred] {
            let is_seen = |event: &&Event| sharing == Sharing::Charged || !matches!(event, Event::Sharing(_));
            let model = model_with(sharing, kernel.events.iter().filter(is_seen).cloned());
            let profile = named(&model, &model.present(), Detail::Whole, &circumstances());
            for (metric, expected) in [(Metric::PeakFootprint, kernel.peak.clone()), (Metric::EndFootprint, kernel.footprint())] {
                let found = Blame::ALL.map(|blame| by_root(&profile, metric, blame));
                prop_assert_eq!(found, expected, "{} when {:?}", metric, sharing);
            }
        }
    }
}
