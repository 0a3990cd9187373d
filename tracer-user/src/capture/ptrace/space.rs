//! One address space: its latest counters, and what has changed since they were read.

use std::sync::Arc;

use super::buffers::Count;
use super::counters::Counters;
use super::queue::Queue;
use super::residency::Residency;
use crate::arch::page_size;
use crate::binary::CodeMap;
use crate::capture::python::Running;
use crate::event::{
    Address, Backing, Cause, Counter, Doubt, Event, MapEvent, NewMapping, Purpose, Sink, SpaceId, Span,
};

/// Releases go unread until they add up to this, or to this part of the space's anonymous peak if that is more.
pub const NOTABLE_BYTES: u64 = 256 << 10;
const NOTABLE_PART: u64 = 128;

/// Likewise for changes that go without a look at which pages they were.
const UNPLACED_BYTES: u64 = 64 << 10;
const UNPLACED_PART: u64 = 256;

/// The CPU time of a running thread is brought up to date only at a tick, so a shorter calm proves nothing.
const CALM_NS: u64 = 20_000_000;
/// The kernel can take pages from a process that never runs.
const LONGEST_UNREAD_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Space {
    pub id: SpaceId,
    /// Spaces of one family may share anonymous pages.
    pub family: SpaceId,
    /// The processes that use it.
    pub users: Vec<u32>,
    /// Forks share it until one of them maps code.
    pub code: Arc<CodeMap>,
    pub python: Option<Running>,
    pub residency: Residency,
    pub program_break: Address,
    pub main_stack: Option<Span>,
    pub counters: Counters,
    pub buffers: Count,
    /// Calls under way that take pages from it.
    pub releases_under_way: u32,
    /// The size of all the shared anonymous mappings that it has had.
    pub shared_anonymous_bytes: u64,
    /// What relatives had of shared memory when they ended.
    pub shmem_left_by_others: u64,
    /// As the model has them.
    reported: Counters,
    /// As they were when its pages were last looked at.
    placed: Counters,
    /// As `placed` was before a look during a call, which cannot find the pages of a mapping that is still being made.
    placed_before_call: Option<Counters>,
    released_since_read: u64,
    released_since_placed: u64,
    /// Locked pages count only once they are found.
    has_locked: bool,
    highest_anon: u64,
    highest_resident: u64,
    read_ns: u64,
    busy_ns: u64,
}

impl Space {
    pub fn new(id: SpaceId, family: SpaceId, program_break: Address) -> Self {
        Self { id, family, program_break, ..Self::default() }
    }

    pub fn fork(&self, id: SpaceId) -> Self {
        Self {
            code: self.code.clone(),
            python: self.python.as_ref().map(Running::fork),
            residency: self.residency.fork(),
            main_stack: self.main_stack.clone(),
            shared_anonymous_bytes: self.shared_anonymous_bytes,
            ..Self::new(id, self.family, self.program_break)
        }
    }

    pub fn start_with(&mut self, counters: Counters, events: &mut Queue) {
        (self.counters, self.reported) = (counters, counters);
        for (counter, bytes) in counters.levels() {
            let page_table_bytes = counters.page_tables;
            events.send(Event::Level { space: self.id, counter, bytes, page_table_bytes, cause: Cause::Start });
        }
    }

    /// Notes that up to `bytes` are about to go, and returns whether that calls for a reading.
    pub fn release(&mut self, bytes: u64) -> bool {
        self.released_since_read = self.released_since_read.saturating_add(bytes);
        self.released_since_read >= NOTABLE_BYTES.max(self.highest_anon / NOTABLE_PART)
    }

    /// A call has changed the mappings. Other pages can now come in place of those that it took, at the same level.
    pub fn end_call(&mut self, most_released: u64) {
        self.released_since_placed = self.released_since_placed.saturating_add(most_released);
        self.placed = self.placed_before_call.take().unwrap_or(self.placed);
    }

    /// Reads the counters through `thread`, unless they cannot have changed.
    pub fn read(&mut self, thread: u32, has_run: bool, now_ns: u64) {
        if has_run {
            self.busy_ns = now_ns;
        } else if self.read_ns > self.busy_ns + CALM_NS && now_ns < self.read_ns + LONGEST_UNREAD_NS {
            return;
        }
        let Some(counters) = Counters::read(thread) else { return };
        (self.counters, self.read_ns, self.released_since_read) = (counters, now_ns, 0);
        self.highest_anon = self.highest_anon.max(counters.anon);
        self.highest_resident = self.highest_resident.max(counters.resident());
    }

    pub fn was_read(&self) -> bool {
        self.counters.mapped > 0
    }

    pub fn has_missed_a_peak(&self) -> bool {
        self.counters.highest_resident > self.highest_resident + self.highest_resident / 32 + (1 << 20)
    }

    pub fn change_mappings(&mut self, event: MapEvent, events: &mut Queue) {
        match &event {
            MapEvent::Map { mapping, .. } | MapEvent::Existing(mapping) => {
                let NewMapping { span, backing, purpose, .. } = mapping;
                self.has_locked |= mapping.is_locked;
                self.residency.close(span);
                if mapping.accessible {
                    self.residency.open(span);
                }
                if *backing == Backing::SharedAnonymous && !matches!(purpose, Purpose::Segment(_)) {
                    self.shared_anonymous_bytes += span.end.saturating_sub(span.start);
                }
            }
            MapEvent::Protect { span, accessible: true } => self.residency.open(span),
            MapEvent::Discard(span) | MapEvent::Punch(span) | MapEvent::Remap { to: span, keep_source: false, .. } => {
                self.residency.empty(span)
            }
            MapEvent::Remap { from, to, .. } => [from, to].into_iter().for_each(|span| self.residency.empty(span)),
            MapEvent::Lock { is_locked: true, .. } => self.has_locked = true,
            MapEvent::Break { address, .. } => {
                let ends = [std::mem::replace(&mut self.program_break, *address), *address];
                let [old, new] = ends.map(|end| end.next_multiple_of(page_size()));
                self.residency.close(&(new..old));
                self.residency.empty(&(old..new));
            }
            _ => {}
        }
        events.send(Event::Map(self.id, event));
    }

    /// The kernel extends the main stack without a system call.
    pub fn extend_stack(&mut self, events: &mut Queue) {
        let Some(stack) = &mut self.main_stack else { return };
        let span = stack.end.saturating_sub(self.counters.stack)..stack.start;
        if span.is_empty() {
            return;
        }
        stack.start = span.start;
        self.residency.open(&span);
        events.send(Event::Map(self.id, MapEvent::Existing(NewMapping::private(span, Purpose::MainStack))));
        events.doubt(self.users[0], Doubt::StackGrowth);
    }

    fn least_to_place(&self) -> u64 {
        UNPLACED_BYTES.max(self.counters.resident() / UNPLACED_PART)
    }

    /// Since its pages were last looked at. That makes a bump of its own, even below the peak.
    pub fn has_grown_much(&self) -> bool {
        self.counters.anon >= self.placed.anon + 16 * self.least_to_place()
    }

    /// Finds out which pages have come, if stacks need that or the table of mappings does.
    pub fn place_pages(&mut self, thread: u32, for_stacks: bool, events: &mut Queue) {
        let (now, then) = (self.counters, self.placed);
        let new_anon = now.anon.saturating_sub(then.anon);
        let new_backed = (now.file + now.shmem).saturating_sub(then.file + then.shmem);
        let changed = (new_anon + new_backed).saturating_add(self.released_since_placed);
        let least = self.least_to_place();
        if (for_stacks && changed >= least) || (self.has_locked && new_backed > 0) || new_backed >= 16 * least {
            if self.releases_under_way > 0 {
                self.placed_before_call.get_or_insert(then);
            }
            (self.placed, self.released_since_placed) = (now, 0);
            for (span, anon) in self.residency.scan(thread, new_anon.saturating_sub(UNPLACED_BYTES)) {
                events.accept(0, Event::Map(self.id, MapEvent::Resident { span, anon }));
            }
        }
    }

    /// Reports the counters that have fallen, or else those that have risen.
    pub fn report(&mut self, rises: bool, events: &mut Queue) {
        let (now, then) = (self.counters, self.reported);
        let is_due = |now: u64, then: u64| now != then && (now > then) == rises;
        let page_table_bytes = if rises { now.page_tables } else { now.page_tables.min(then.page_tables) };
        let mut send = |(counter, bytes)| {
            events.send(Event::Level { space: self.id, counter, bytes, page_table_bytes, cause: Cause::Other });
        };
        if is_due(now.page_tables, then.page_tables) {
            send((Counter::Anon, now.anon.min(then.anon)));
        }
        for (level, (_, before)) in now.levels().into_iter().zip(then.levels()) {
            if is_due(level.1, before) {
                send(level);
            }
        }
        if rises {
            self.reported = now;
        }
    }
}
