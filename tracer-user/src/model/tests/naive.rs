//! A model that is too simple to be wrong: it plays the kernel, and recounts everything after each step.

use std::collections::BTreeMap;

use super::*;
use crate::arch::page_size;

pub const PAGES: u64 = 160;

#[derive(Clone, Debug)]
pub enum Action {
    Map { pages: Span, file: bool, allocator: bool, stack: u32 },
    Unmap(Span),
    Discard(Span),
    Protect(Span, bool),
    Move { from: u64, to: u64 },
    Touch { page: u64, write: bool, stack: u32 },
    Alloc { address: Address, size: u64, stack: u32 },
    Free(usize),
    Realloc { which: usize, address: Address, size: u64, stack: u32 },
}

#[derive(Clone, Copy)]
struct Page {
    stack: u32,
    file: bool,
    allocator: bool,
    accessible: bool,
    /// Whether it is anonymous, and who touched it.
    resident: Option<(bool, u32)>,
}

#[derive(Default)]
struct Space {
    pages: BTreeMap<u64, Page>,
    /// Address, size and stack.
    blocks: Vec<(Address, u64, u32)>,
}

pub type Holders = BTreeMap<String, u64>;

pub const VIEWS: [(Metric, Blame); 7] = [
    (Metric::PeakAnon, Blame::Allocation),
    (Metric::PeakAnon, Blame::Touch),
    (Metric::PeakRss, Blame::Allocation),
    (Metric::PeakRss, Blame::Touch),
    (Metric::PeakHeap, Blame::Allocation),
    (Metric::PeakVirtualAnon, Blame::Allocation),
    (Metric::PeakVirtualFile, Blame::Allocation),
];

#[derive(Default)]
pub struct Naive {
    spaces: [Space; 2],
    pub events: Vec<Event>,
    /// A snapshot of each of the views at its peak.
    pub peaks: [Holders; 7],
}

fn bytes(pages: &Span) -> Span {
    pages.start * page_size()..pages.end * page_size()
}

impl Naive {
    pub fn act(&mut self, index: usize, action: Action) {
        let id = SpaceId(index as u32 + 1);
        let (space, mut cause) = (&mut self.spaces[index], Cause::Other);
        let mut change = |event| self.events.push(Event::Map(id, event));
        let is_free = |blocks: &[(Address, u64, u32)], address: Address, size: u64| {
            blocks.iter().all(|&(start, length, _)| start + length.max(1) <= address || address + size.max(1) <= start)
        };
        let mut calls = Vec::new();
        match action {
            Action::Map { pages, file, allocator, stack } => {
                space.pages.extend(
                    pages.clone().map(|page| (page, Page { stack, file, allocator, accessible: true, resident: None })),
                );
                let backing = if file { Backing::File(FileId(0), FileKind::Disk) } else { Backing::Private };
                change(map(
                    bytes(&pages),
                    backing,
                    if allocator { Purpose::Allocator } else { Purpose::General },
                    stack,
                    true,
                ));
            }
            Action::Unmap(pages) => {
                space.pages.retain(|page, _| !pages.contains(page));
                change(MapEvent::Unmap(bytes(&pages)));
            }
            Action::Discard(pages) => {
                space.pages.range_mut(pages.clone()).for_each(|(_, page)| page.resident = None);
                change(MapEvent::Discard(bytes(&pages)));
            }
            Action::Protect(pages, accessible) => {
                let mut expected = None;
                let before_hole =
                    |(number, _): &(&u64, _)| expected.replace(**number + 1).is_none_or(|next| next == **number);
                space
                    .pages
                    .range_mut(pages.clone())
                    .take_while(before_hole)
                    .for_each(|(_, page)| page.accessible = accessible);
                change(MapEvent::Protect { span: bytes(&pages), accessible });
            }
            Action::Move { from, to } => {
                let Some(page) = space.pages.get(&from).copied().filter(|_| from.abs_diff(to) > 1) else { return };
                space.pages.remove(&from);
                space.pages.extend([(to, page), (to + 1, Page { resident: None, ..page })]);
                change(MapEvent::Remap {
                    from: bytes(&(from..from + 1)),
                    to: bytes(&(to..to + 2)),
                    fixed: true,
                    keep_source: false,
                });
            }
            Action::Touch { page, write, stack } => {
                let Some(found) = space.pages.get_mut(&page).filter(|found| found.accessible) else { return };
                let anon = write || !found.file;
                if found.resident.is_some_and(|(was_anon, _)| was_anon || !anon) {
                    return;
                }
                found.resident = Some((anon, stack));
                cause = fault(page, stack, false);
            }
            Action::Alloc { address, size, stack } if is_free(&space.blocks, address, size) => {
                space.blocks.push((address, size, stack));
                calls.push(alloc(address, size, stack, false));
            }
            Action::Free(which) if which < space.blocks.len() => {
                calls.push(HeapEvent::Free { address: space.blocks.remove(which).0 })
            }
            Action::Realloc { which, address, size, stack } if which < space.blocks.len() => {
                let old = space.blocks.remove(which);
                let fits = is_free(&space.blocks, address, size);
                space.blocks.push(if fits { (address, size, stack) } else { old });
                calls.push(HeapEvent::ReallocBegin { address: old.0 });
                calls.push(if fits {
                    alloc(address, size, stack, true)
                } else {
                    HeapEvent::ReallocEnd { freed: false }
                });
            }
            _ => return,
        }
        self.events.extend(calls.into_iter().map(|call| Event::Heap(id, ThreadKey(1), call)));
        self.report_levels(index, cause);
        for (peak, (metric, blame)) in (0..).zip(VIEWS) {
            let now = self.holders(metric, blame);
            if now.values().sum::<u64>() > self.peaks[peak].values().sum() {
                self.peaks[peak] = now;
            }
        }
    }

    /// The file's counter first, as the kernel does when a write copies a file's page.
    fn report_levels(&mut self, index: usize, cause: Cause) {
        let pages = &self.spaces[index].pages;
        let touched_anon =
            matches!(cause, Cause::Fault { address, .. } if pages[&(address / page_size())].resident.unwrap().0);
        for (counter, anon) in [(Counter::File, false), (Counter::Anon, true)] {
            let count = pages.values().filter(|page| page.resident.is_some_and(|resident| resident.0 == anon)).count();
            self.events.push(level(
                SpaceId(index as u32 + 1),
                counter,
                count as u64,
                if anon == touched_anon { cause } else { Cause::Other },
            ));
        }
    }

    pub fn holders(&self, metric: Metric, blame: Blame) -> Holders {
        let mut holders = Holders::new();
        let mut add = |name: String, bytes| *holders.entry(name).or_default() += bytes;
        for space in &self.spaces {
            if metric == Metric::PeakHeap {
                space.blocks.iter().for_each(|&(_, size, stack)| add(stack.to_string(), size));
            }
            for (&number, page) in &space.pages {
                let wanted = if page.file { Metric::PeakVirtualFile } else { Metric::PeakVirtualAnon };
                add(page.stack.to_string(), if page.accessible && metric == wanted { page_size() } else { 0 });
                let counts =
                    |&(anon, _): &(bool, u32)| metric == Metric::PeakRss || (anon && metric == Metric::PeakAnon);
                match (page.resident.filter(counts), blame) {
                    (None, _) => {}
                    (Some((_, toucher)), Blame::Touch) => add(toucher.to_string(), page_size()),
                    (Some((false, _)), _) => add(page.stack.to_string(), page_size()),
                    (Some(_), _) => {
                        let mut rest = page_size();
                        for &(start, size, stack) in &space.blocks {
                            let inside = (start + size)
                                .min((number + 1) * page_size())
                                .saturating_sub(start.max(number * page_size()));
                            add(stack.to_string(), inside);
                            rest -= inside;
                        }
                        add(if page.allocator { "[allocator slack]".to_owned() } else { page.stack.to_string() }, rest);
                    }
                }
            }
        }
        holders.retain(|_, bytes| *bytes > 0);
        holders
    }
}
