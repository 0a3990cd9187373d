//! All phases of a trace, and the marks that begin and end them.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::phase::{Open, Outcome};
use super::scope::Scope;
use super::step::Step;
use crate::event::{MOST_LIMITS, Mark, Oddity, ProcessKey, SpaceId, Verb};
use crate::metric::Declared;
use crate::model::memory::Memory;
use crate::model::processes::Live;
use crate::model::sites::SiteId;
use crate::model::sites::lately::Blamed;
use crate::profile::Phase;

const MOST_PHASES: usize = 200_000;
/// Each event is shown to each of them.
const MOST_OPEN: usize = 1024;

pub struct Record {
    pub name: Arc<str>,
    pub row: u32,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub limits: Vec<Declared>,
    /// It has ended with its process, and the backend has reported that after the release of the memory.
    pub is_late: bool,
    outcome: Option<Outcome>,
}

/// The process that has made a mark, and its parent if the mark is meant for that.
#[derive(Clone, Copy)]
pub struct Marker {
    pub own: (ProcessKey, Live),
    pub parent: Option<(ProcessKey, Live)>,
}

#[derive(Default)]
pub struct Phases {
    /// In the order of their starts.
    records: Vec<Record>,
    /// Likewise, each with its process and the index of its record.
    open: Vec<(ProcessKey, usize, Open)>,
    pub left_out: u64,
    names: FxHashSet<Arc<str>>,
    changes: Vec<(SiteId, Blamed)>,
}

impl Phases {
    #[inline]
    pub(super) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn follow(&mut self, step: Step, memory: &mut Memory) {
        memory.books.sites.read_journal(&mut self.changes);
        self.open.iter_mut().for_each(|(.., open)| open.follow(step, &self.changes, memory));
    }

    pub fn mark(&mut self, mark: &Mark, marker: Marker, memory: &mut Memory) -> Result<(), Oddity> {
        let helper = mark.is_for_parent.then_some(marker.own.1.space);
        if mark.verb == Verb::Begin {
            self.begin(&mark.name, marker.parent.unwrap_or(marker.own), helper, memory);
            return Ok(());
        }
        // A shell becomes its last command, so a helper can find the phase in its own process.
        let latest = |(process, _): (ProcessKey, Live)| {
            self.open.iter().rposition(|&(owner, index, _)| owner == process && self.records[index].name == mark.name)
        };
        let Some(position) = latest(marker.own).or_else(|| latest(marker.parent?)) else {
            return if self.left_out > 0 { Ok(()) } else { Err(Oddity::NotBegun) };
        };
        let limits = &mut self.records[self.open[position].1].limits;
        match mark.verb {
            Verb::Limit(_) if limits.len() >= MOST_LIMITS => return Err(Oddity::TooManyLimits),
            Verb::Limit(limit) => limits.push(limit),
            _ => self.close(position, helper, false, memory),
        }
        Ok(())
    }

    fn begin(
        &mut self,
        name: &Arc<str>,
        (process, live): (ProcessKey, Live),
        helper: Option<SpaceId>,
        memory: &mut Memory,
    ) {
        if self.records.len() >= MOST_PHASES || self.open.len() >= MOST_OPEN {
            return self.left_out += 1;
        }
        if self.open.is_empty() {
            memory.books.sites.keep_journal(true);
        }
        let open = Open::new(Scope::new(process, live.space, helper, memory), memory);
        self.open.push((process, self.records.len(), open));
        let name = self.names.get(name).unwrap_or(name).clone();
        self.names.insert(name.clone());
        let (row, start_ns) = (live.row, memory.whole.now_ns);
        self.records.push(Record {
            name,
            row,
            start_ns,
            end_ns: None,
            limits: Vec::new(),
            is_late: false,
            outcome: None,
        });
    }

    fn close(&mut self, position: usize, helper: Option<SpaceId>, is_late: bool, memory: &mut Memory) {
        let (_, index, mut open) = self.open.remove(position);
        helper.into_iter().for_each(|space| open.scope.leave_out(space, memory));
        let record = &mut self.records[index];
        record.outcome = Some(open.outcome(helper, index < Phase::DETAILED, memory));
        (record.end_ns, record.is_late) = (Some(memory.whole.now_ns), is_late);
        if self.open.is_empty() {
            memory.books.sites.keep_journal(false);
        }
    }

    pub fn start_image(&mut self, process: ProcessKey, parent: Option<ProcessKey>, space: SpaceId) {
        self.open.iter_mut().for_each(|(.., open)| open.scope.start(process, parent, space));
    }

    /// To be called while the process is still on the books.
    pub fn end_process(&mut self, process: ProcessKey, is_late: bool, memory: &mut Memory) {
        while let Some(position) = self.open.iter().rposition(|&(owner, ..)| owner == process) {
            self.close(position, None, is_late, memory);
        }
        self.open.iter_mut().for_each(|(.., open)| open.scope.end(process));
    }

    pub fn row_references(&mut self) -> impl Iterator<Item = &mut u32> {
        self.records.iter_mut().map(|record| &mut record.row)
    }

    /// One that is open has its figures so far.
    pub fn all<'a>(&'a self, memory: &'a Memory) -> impl Iterator<Item = (&'a Record, Cow<'a, Outcome>)> {
        let mut open = self.open.iter().map(|(_, index, open)| open.outcome(None, *index < Phase::DETAILED, memory));
        self.records.iter().map(move |record| match &record.outcome {
            Some(outcome) => (record, Cow::Borrowed(outcome)),
            None => (record, Cow::Owned(open.next().expect("a phase without an outcome is open"))),
        })
    }
}
