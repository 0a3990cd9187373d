//! Events in, a profile out. This is the one place that computes peaks; it does no I/O and reads no clock.
//!
//! Its memory follows live blocks, resident pages, distinct stacks and processes, never the number of events.

mod blocks;
mod books;
mod earlier;
mod finish;
mod footprint;
mod growth;
mod history;
mod lifecycle;
mod measurements;
mod moment;
mod pages;
mod peaks;
mod retired;
mod rows;
mod runtimes;
mod sites;
mod space;
mod stacks;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;
mod usage;
mod warnings;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub use finish::Circumstances;
pub use footprint::Sharing;
pub use moment::Moment;

use self::books::Books;
use self::footprint::Footprint;
use self::growth::Growth;
use self::moment::Marks;
use self::retired::Retired;
use self::rows::{Owners, Row};
use self::sites::Label;
use self::space::Space;
use self::timeline::Timeline;
use self::usage::{Gauge, Peak, PerPeak, Usage};
use crate::event::{
    Cause, Counter, Doubt, Event, HeapEvent, Loss, MapEvent, ProcessKey, Runtime, SharingEvent, Sink, SpaceId,
    ThreadKey,
};
use crate::metric::{Metric, Quality};
use crate::profile::{Composition, OomKill, StartedBy};

/// The peaks that stacks of resident memory belong to.
const STACKED_PEAKS: [Metric; 2] = [Metric::PeakAnon, Metric::PeakRss];

/// An address space and its place in the tree.
struct Member {
    space: Space,
    /// The image that it was made for.
    row: u32,
    /// The live processes that use it.
    users: u32,
    /// The net of the anonymous pages that its threads have added and released.
    charged_bytes: i64,
}

struct LiveProcess {
    row: u32,
    space: SpaceId,
    threads: u64,
}

pub struct Model {
    start_ns: Option<u64>,
    /// From the start of the trace.
    now_ns: u64,
    paths: Vec<String>,
    books: Books,
    members: FxHashMap<SpaceId, Box<Member>>,
    processes: FxHashMap<ProcessKey, LiveProcess>,
    rows: Vec<Row>,
    retired: Retired,
    owners: Owners,
    /// Summed over the members.
    usage: Usage,
    footprint: Footprint,
    peaks: PerPeak<Peak>,
    at_peak: PerPeak<Composition>,
    /// The footprint now.
    parts: Composition,
    /// Just before the exit that ends the trace.
    ending: Option<Moment>,
    marks: Marks,
    growth: Growth,
    /// The peaks that rose inside an allocation call that has not returned yet.
    raised_by_allocator: PerPeak<bool>,
    timeline: Timeline,
    threads: u64,
    most_threads: u64,
    oom_kills: Vec<OomKill>,
    runtimes: BTreeSet<Runtime>,
    /// Pids.
    killed_by_probes: Vec<u32>,
    losses: Vec<Loss>,
    doubts: Vec<Doubt>,
}

impl Sink for Model {
    #[inline]
    fn accept(&mut self, time_ns: u64, event: Event) {
        // Threads stamp their events just before they queue them, so times can be slightly out of order.
        if let Some(start_ns) = self.start_ns {
            self.now_ns = self.now_ns.max(time_ns.saturating_sub(start_ns));
        }
        if self.now_ns >= self.growth.next_look_ns {
            self.growth.pass_time(self.now_ns, &self.books.sites);
        }
        match event {
            Event::Heap(space, thread, event) => self.heap_call(space, thread, event),
            Event::Level { space, counter, bytes, page_table_bytes, cause } => {
                self.set_level(space, counter, bytes, page_table_bytes, cause);
            }
            Event::Map(space, event) => self.change_mappings(space, event),
            Event::Sharing(event) => self.share(event),
            Event::Process(event) => {
                self.process_event(time_ns, event);
                self.retire_rows();
            }
            Event::File { path } => self.paths.push(path),
            Event::Lost(loss) => self.lose(loss),
            Event::Skipped(loss) => {
                let reason = "the kernel skipped tracer's programs on a busy CPU; `tracer doctor` may show why";
                self.doubt(time_ns, None, Doubt::new(loss.scope(), Quality::Incomplete, reason));
                self.forget(loss);
            }
            Event::Doubt { pid, doubt } => self.doubt(time_ns, pid, doubt),
        }
    }
}

impl Model {
    pub fn new(sharing: Sharing) -> Self {
        Self {
            start_ns: None,
            now_ns: 0,
            paths: Vec::new(),
            books: Books::default(),
            members: FxHashMap::default(),
            processes: FxHashMap::default(),
            rows: Vec::new(),
            retired: Retired::default(),
            owners: Owners::default(),
            usage: Usage::default(),
            footprint: Footprint::new(sharing),
            peaks: PerPeak::default(),
            at_peak: PerPeak::default(),
            parts: Composition::default(),
            ending: None,
            marks: Marks::default(),
            growth: Growth::default(),
            raised_by_allocator: PerPeak::default(),
            timeline: Timeline::default(),
            threads: 0,
            most_threads: 0,
            oom_kills: Vec::new(),
            runtimes: BTreeSet::new(),
            killed_by_probes: Vec::new(),
            losses: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// Whether any process has started.
    pub fn has_started(&self) -> bool {
        self.start_ns.is_some()
    }

    /// Says that nothing has happened between the last event and this time, which shows that growth has stopped.
    pub fn idle_until(&mut self, time_ns: u64) {
        if let Some(start_ns) = self.start_ns {
            self.growth.pass_time(time_ns.saturating_sub(start_ns), &self.books.sites);
        }
    }

    /// The hot path, which touches nothing but the heap's figures.
    #[inline]
    fn heap_call(&mut self, id: SpaceId, thread: ThreadKey, event: HeapEvent) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let before = member.space.usage[Gauge::Heap];
        // Pages that `calloc` clears or `realloc` copies to become resident before there is a block to hold them.
        let retake = STACKED_PEAKS.map(|metric| {
            std::mem::take(&mut self.raised_by_allocator[metric])
                && self.usage.level(metric) == self.peaks[metric].bytes
        });
        member.space.heap_call(&mut self.books, thread, event, |books| {
            for (metric, _) in STACKED_PEAKS.into_iter().zip(retake).filter(|&(_, retake)| retake) {
                books.sites.epochs[metric].advance();
            }
        });
        let after = member.space.usage[Gauge::Heap];
        self.usage[Gauge::Heap] = self.usage[Gauge::Heap] + after - before;
        self.rows[member.row as usize].peaks[Metric::PeakHeap].observe(after, self.now_ns);
        self.observe(Metric::PeakHeap);
        self.timeline.record_heap(self.now_ns, self.usage[Gauge::Heap]);
    }

    fn set_level(&mut self, id: SpaceId, counter: Counter, bytes: u64, page_table_bytes: u64, cause: Cause) {
        let Some(member) = self.members.get(&id) else { return };
        let row = &mut self.rows[member.row as usize];
        if counter == Counter::Anon {
            let found = row.started_by == StartedBy::Attach;
            if cause == Cause::Outside || (cause == Cause::Start && (found || row.parent.is_none())) {
                self.footprint.add_uncharged(bytes as i64 - member.space.usage[Gauge::Anon] as i64);
            }
            if cause == Cause::Start && row.started_by != StartedBy::Exec {
                self.footprint.add_fork(id, bytes, found);
                row.inherited_bytes = if found { 0 } else { bytes };
            }
        }
        let before = STACKED_PEAKS.map(|metric| self.peaks[metric].bytes);
        self.change(id, |space, books| {
            space.usage[Gauge::PageTables] = page_table_bytes;
            space.set_level(books, counter, bytes, cause);
        });
        for (metric, before) in STACKED_PEAKS.into_iter().zip(before) {
            if self.peaks[metric].bytes > before {
                self.raised_by_allocator[metric] = matches!(cause, Cause::Fault { in_allocator: true, .. });
            }
        }
    }

    fn change_mappings(&mut self, id: SpaceId, event: MapEvent) {
        let Some(member) = self.members.get(&id) else { return };
        let found = self.rows[member.row as usize].started_by == StartedBy::Attach;
        let populates = matches!(event, MapEvent::Populate { .. });
        self.change(id, |space, books| {
            space.change_mappings(books, event, if found { Label::BeforeAttach } else { Label::ProgramData });
        });
        // The counters rose during the call, before it was known where. If that was a peak, it is this moment too.
        for metric in STACKED_PEAKS {
            if populates && self.usage.level(metric) == self.peaks[metric].bytes {
                self.books.sites.epochs[metric].advance();
                self.raised_by_allocator[metric] = true;
            }
        }
    }

    fn share(&mut self, event: SharingEvent) {
        match event {
            SharingEvent::Charged { counter, total_bytes, space, delta_bytes } => {
                self.footprint.charge(counter, total_bytes);
                if let Some(member) = self.members.get_mut(&space).filter(|_| counter == Counter::Anon) {
                    member.charged_bytes += delta_bytes;
                    self.update_share(space);
                }
            }
            SharingEvent::Sampled { duplicate_anon_bytes, shmem_bytes } => {
                self.footprint.sample(duplicate_anon_bytes, shmem_bytes);
                for id in self.members.keys().copied().collect::<Vec<_>>() {
                    self.update_share(id);
                }
            }
            SharingEvent::MemoryFile { file, bytes, writer } => {
                let writer = writer.and_then(|space| self.members.get(&space)).map(|member| member.row);
                let epoch = self.books.sites.epochs[Metric::PeakFootprint];
                self.footprint.set_file(file, bytes, writer, epoch, self.at_peak[Metric::PeakFootprint].shmem_bytes);
            }
        }
        self.observe_footprint();
    }

    fn lose(&mut self, loss: Loss) {
        if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
        self.forget(loss);
    }

    /// Forgets what the missing events may have undone, so that every later figure is a lower bound.
    fn forget(&mut self, loss: Loss) {
        for id in self.members.keys().copied().collect::<Vec<_>>() {
            self.change(id, |space, books| match loss {
                Loss::Heap => space.forget_heap(books),
                Loss::Levels => space.forget_levels(books),
                Loss::Mappings => space.forget_mappings(books),
                Loss::Processes => {
                    space.forget_heap(books);
                    space.forget_mappings(books);
                }
            });
        }
    }
}
