//! The live address spaces. Each change of one reaches the sums, the footprint, and the windows that it lies in.

mod adoption;
mod removal;
mod sharing;

use rustc_hash::FxHashMap;

use self::removal::Removal;
use super::books::Books;
use super::footprint::Footprint;
use super::processes::{Assigned, Row, Share};
use super::sites::climbs::Climbs;
use super::sites::{Label, OwnerId};
use super::space::Space;
use super::whole::Whole;
use super::window::{Gauge, PerPeak, RESIDENT_PEAKS, Usage, VIRTUAL_PEAKS};
use crate::arch::page_size;
use crate::event::{
    Backing, Birth, Cause, Counter, Doubt, FileKind, HeapEvent, Loss, MapEvent, NewMapping, Sharing, SpaceId, ThreadKey,
};
use crate::metric::Metric;
use crate::profile::StartedBy;

/// The peaks that stacks of resident memory belong to.
const STACKED_PEAKS: [Metric; 3] = [Metric::PeakAnon, Metric::PeakRss, Metric::PeakFootprint];

/// An address space and its place in the tree.
struct Member {
    space: Space,
    /// The image that it was made for.
    row: u32,
    /// The live processes that use it.
    users: u32,
    owner: OwnerId,
    /// The net of the anonymous pages that its threads have added and released. Without charges, its copies.
    charged_bytes: i64,
}

#[derive(Default)]
pub struct Memory {
    members: FxHashMap<SpaceId, Box<Member>>,
    pub books: Books,
    pub footprint: Footprint,
    pub whole: Whole,
    pub removal: Option<Removal>,
    /// By [`Loss`]: whether any such events have been missed.
    missed: [bool; 4],
    /// The trace is an attach, which has read what it began with.
    is_attached: bool,
    /// The peaks that rose inside an allocation call that has not returned yet.
    raised_by_allocator: PerPeak<bool>,
    /// A charge has raised the footprint's peak, and the fault behind it is still to come.
    raised_by_charge: bool,
}

impl Memory {
    pub fn new(sharing: Sharing) -> Self {
        Self { footprint: Footprint::new(sharing), ..Self::default() }
    }

    pub fn has(&self, id: SpaceId) -> bool {
        self.members.contains_key(&id)
    }

    /// Each with its row.
    pub fn spaces(&self) -> impl ExactSizeIterator<Item = (u32, &Space)> {
        self.members.values().map(|member| (member.row, &member.space))
    }

    /// With the anonymous memory that no other space accounts for.
    pub fn usage_of(&self, id: SpaceId) -> Option<(Usage, u64)> {
        let Member { space, charged_bytes, .. } = &**self.members.get(&id)?;
        Some((space.usage, self.footprint.own_anon(id, space.usage[Gauge::Anon], *charged_bytes)))
    }

    pub fn owner_of(&self, id: SpaceId) -> Option<OwnerId> {
        self.members.get(&id).map(|member| member.owner)
    }

    pub fn has_missed(&self, loss: Loss) -> bool {
        self.missed[loss as usize]
    }

    pub fn row_references(&mut self) -> impl Iterator<Item = &mut u32> {
        let writers = self.books.objects.files.values_mut().filter_map(|file| file.writer.as_mut());
        self.members.values_mut().map(|member| &mut member.row).chain(writers)
    }

    /// Adds the space that the last of the rows is born with. That of a fork is a copy of `parent`.
    pub fn add(
        &mut self,
        rows: &mut [Row],
        id: SpaceId,
        Assigned { owner, program }: Assigned,
        birth: &Birth,
        parent: Option<SpaceId>,
    ) {
        let books = &mut self.books;
        let mut space = match (birth, parent.and_then(|id| self.members.get_mut(&id))) {
            (Birth::Exec(program), _) => Space::new(books, owner, Label::ProgramData, Some(program.program_break)),
            (Birth::Found { program, .. }, _) => {
                Space::new(books, owner, Label::BeforeAttach, Some(program.program_break))
            }
            (Birth::Fork { .. }, Some(parent)) => parent.space.fork(books, owner),
            (Birth::Fork { .. }, None) => Space::new(books, owner, Label::Inherited, None),
        };
        // The steps of a build grow until they end, too. They are no workers.
        if self.is_attached || !matches!(birth, Birth::Exec(_)) {
            space.climbs = Some(Box::new(Climbs::new(program, self.whole.now_ns)));
        }
        self.whole.usage.replace(&Usage::default(), &space.usage);
        self.members
            .insert(id, Box::new(Member { space, row: rows.len() as u32 - 1, users: 1, owner, charged_bytes: 0 }));
        self.change(rows, id, |_, _| {});
    }

    /// A process starts or stops to use it. Its heap, and its hold on shared pages, end with the last.
    pub fn count_users(&mut self, rows: &mut [Row], id: SpaceId, change: i32) {
        let Some(member) = self.members.get_mut(&id) else { return };
        member.users = member.users.strict_add_signed(change);
        if member.users == 0 {
            self.footprint.buffers.remove_space(id);
            self.change(rows, id, Space::end);
            let lenders = self.members.iter().filter(|(_, member)| member.space.has_loans()).map(|(&id, _)| id);
            Vec::from_iter(lenders).into_iter().for_each(|id| self.change(rows, id, Space::take_back_loans));
        }
    }

    pub fn remove(&mut self, rows: &mut [Row], id: SpaceId, mapped_bytes: Option<u64>) {
        let Some(traced) = self.members.get(&id).map(|member| member.space.usage[Gauge::Virtual]) else { return };
        self.change(rows, id, Space::dissolve);
        let member = self.members.remove(&id).expect("it was just there");
        self.footprint.remove_space(id, self.members.iter().map(|(&id, member)| (id, &member.space.usage)));
        if self.is_attached && self.members.len() <= 1 {
            self.footprint.anchor(self.whole.usage[Gauge::Anon]);
        }
        self.observe_footprint();
        let window = &mut rows[member.row as usize].window;
        window.heap_counts = member.space.heap_counts;
        // The kernel maps a page for probes without a system call, and it is not the target's own.
        if let Some(bytes) = mapped_bytes.filter(|bytes| !(traced..=traced + page_size()).contains(bytes)) {
            window.doubt(Doubt::UntracedMappings { bytes: bytes.abs_diff(traced) });
        }
    }

    /// The hot path, which touches nothing but the heap's figures.
    #[inline]
    pub fn heap_call(&mut self, rows: &mut [Row], id: SpaceId, thread: ThreadKey, event: HeapEvent) {
        let (Some(member), whole) = (self.members.get_mut(&id), &mut self.whole) else { return };
        let before = member.space.usage[Gauge::Heap];
        // Pages that `calloc` clears or `realloc` copies to become resident before there is a block to hold them.
        let retake = STACKED_PEAKS
            .map(|metric| std::mem::take(&mut self.raised_by_allocator[metric]) && whole.is_at_peak(metric));
        self.raised_by_charge = false;
        member.space.heap_call(&mut self.books, thread, event, |books| {
            for (metric, _) in STACKED_PEAKS.into_iter().zip(retake).filter(|&(_, retake)| retake) {
                whole.retake(metric, &mut books.sites.epochs);
            }
        });
        let after = member.space.usage[Gauge::Heap];
        if member.space.has_loans() {
            whole.usage[Gauge::Borrowed] -= member.space.usage[Gauge::Borrowed];
            whole.usage[Gauge::Borrowed] += member.space.count_borrowed();
        }
        whole.usage[Gauge::Heap] = whole.usage[Gauge::Heap] + after - before;
        rows[member.row as usize].window.peaks[Metric::PeakHeap].observe(after, whole.now_ns);
        whole.observe(Metric::PeakHeap, &mut self.books.sites.epochs);
        whole.timeline.record_heap(whole.now_ns, whole.usage[Gauge::Heap]);
    }

    pub fn set_level(
        &mut self,
        rows: &mut [Row],
        id: SpaceId,
        counter: Counter,
        bytes: u64,
        tables: u64,
        cause: Cause,
    ) {
        let Some(member) = self.members.get(&id) else { return };
        let row = &mut rows[member.row as usize];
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
        let before = STACKED_PEAKS.map(|metric| self.whole.window.peaks[metric].bytes);
        self.change(rows, id, |space, books| {
            space.usage[Gauge::PageTables] = tables;
            space.set_level(books, counter, bytes, cause);
        });
        let is_charged_fault = std::mem::take(&mut self.raised_by_charge) && cause.is_in_allocator().is_some();
        for (metric, before) in STACKED_PEAKS.into_iter().zip(before) {
            let has_risen = self.whole.window.peaks[metric].bytes > before;
            if has_risen || (is_charged_fault && metric.is_footprint() && self.retake(metric)) {
                self.raised_by_allocator[metric] = cause.is_in_allocator() == Some(true);
            }
        }
    }

    /// Memory has come before it was known where. If that was a peak, it is this moment too. Returns whether it is.
    fn retake(&mut self, metric: Metric) -> bool {
        let is_at_peak = self.whole.is_at_peak(metric);
        if is_at_peak {
            self.whole.retake(metric, &mut self.books.sites.epochs);
        }
        is_at_peak
    }

    pub fn change_mappings(&mut self, rows: &mut [Row], id: SpaceId, event: MapEvent) {
        let Some(member) = self.members.get(&id) else { return };
        let shared = self.books.objects.shared_bytes;
        if let MapEvent::Map { mapping: NewMapping { backing: Backing::File(file, FileKind::Memory), .. }, .. } = event
        {
            self.books.objects.files.entry(file).or_default().writer.get_or_insert(member.row);
        }
        let (may_copy, forked) = (matches!(event, MapEvent::Lock { populates: true, .. }), self.books.ledger.bytes());
        let populated = if let MapEvent::Populate { anon_pages, .. } = event { Some(anon_pages) } else { None };
        self.change(rows, id, |space, books| space.change_mappings(books, event));
        if may_copy && self.books.ledger.bytes() > forked {
            self.retake(Metric::PeakFootprint);
        }
        let Some(anon_pages) = populated else { return };
        self.footprint.doubt_locked(self.members[&id].space.doubtful_locked_bytes());
        let is_needed = anon_pages > 0 || self.books.objects.shared_bytes > shared;
        for metric in STACKED_PEAKS.into_iter().filter(|metric| is_needed || !metric.is_footprint()) {
            self.raised_by_allocator[metric] |= self.retake(metric);
        }
    }

    /// Forgets what missing events may have undone, so that every later figure is a lower bound.
    pub fn forget(&mut self, rows: &mut [Row], loss: Loss) {
        self.missed[loss as usize] = true;
        self.footprint.forget(loss);
        if loss == Loss::Mappings && self.whole.parts.locked_bytes + self.whole.parts.kernel_bytes > 0 {
            self.whole.window.doubt(Doubt::LocksForgotten);
        }
        if loss == Loss::Levels {
            self.books.objects.forget_sizes(&mut self.books.sites);
        }
        for id in Vec::from_iter(self.members.keys().copied()) {
            self.change(rows, id, |space, books| match loss {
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

    pub fn change(&mut self, rows: &mut [Row], id: SpaceId, change: impl FnOnce(&mut Space, &mut Books)) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let before = member.space.usage;
        change(&mut member.space, &mut self.books);
        member.space.count_borrowed();
        let (after, peaks) = (member.space.usage, &mut rows[member.row as usize].window.peaks);
        self.whole.usage.replace(&before, &after);
        self.footprint.space_changed(id, &after);
        for metric in [Metric::PeakFootprint, Metric::PeakLocked] {
            peaks[metric].observe(after.level(metric), self.whole.now_ns);
        }
        for metric in RESIDENT_PEAKS.into_iter().chain(VIRTUAL_PEAKS) {
            peaks[metric].observe(after.level(metric), self.whole.now_ns);
            self.whole.observe(metric, &mut self.books.sites.epochs);
        }
        self.update_share(rows, id);
        self.observe_footprint();
    }

    fn update_share(&self, rows: &mut [Row], id: SpaceId) {
        let member = &self.members[&id];
        let (usage, row) = (&member.space.usage, &mut rows[member.row as usize]);
        row.share_at_peak.preserve(self.books.sites.epochs[Metric::PeakFootprint], row.share);
        row.share = Share {
            anon: self.footprint.own_anon(id, usage[Gauge::Anon], member.charged_bytes),
            shmem: usage[Gauge::Shmem] + usage[Gauge::Hugetlb] + usage[Gauge::Locked],
            other: usage[Gauge::Swap] + usage[Gauge::PageTables],
        };
    }

    fn observe_footprint(&mut self) {
        self.books.objects.sweep(&mut self.books.sites);
        let parts = self.footprint.parts(&self.whole.usage, self.members.len(), &self.books);
        self.whole.older_files.own_bytes = self.footprint.own_shmem(&self.books);
        self.whole.observe_footprint(parts, &mut self.books.sites.epochs);
    }
}
