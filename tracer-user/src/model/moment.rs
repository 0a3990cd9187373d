//! What is held at one moment. It is copied when that moment matters and the profile comes later.

use std::collections::VecDeque;

use super::Model;
use super::sites::Bytes;
use super::usage::{Gauge, Usage};
use crate::event::SpaceId;
use crate::metric::Metric;
use crate::profile::{Composition, Trend, Trigger};

/// Nobody may be taking the marked moments, or not as fast as they come.
const MOST_MARKS: usize = 4;

#[derive(Clone)]
pub struct Moment {
    pub trigger: Option<Trigger>,
    /// The process that the trace ends with is ending.
    pub(super) is_ending: bool,
    /// It is about a process that ends, and the backend has reported that after the release of its memory.
    pub(super) is_late: bool,
    /// Each page counted once.
    pub(super) parts: Composition,
    pub(super) usage: Usage,
    /// In the order of the rows.
    pub(super) rows: Vec<(u32, Usage)>,
    /// By site. Later sites had nothing.
    pub(super) sites: Vec<Bytes>,
    pub(super) trends: Vec<Trend>,
}

impl Moment {
    /// Nothing, for a row that was not running.
    pub(super) fn usage_of(&self, row: u32) -> Usage {
        self.rows.binary_search_by_key(&row, |&(row, _)| row).map_or(Usage::default(), |index| self.rows[index].1)
    }
}

/// The moments that reports are wanted of.
#[derive(Default)]
pub(super) struct Marks {
    pub waiting: VecDeque<Moment>,
    /// The footprints that have yet to be passed.
    thresholds: Vec<u64>,
}

impl Model {
    pub fn present(&self) -> Moment {
        let mut rows = Vec::from_iter(self.members.values().map(|member| (member.row, member.space.usage)));
        rows.sort_unstable_by_key(|&(row, _)| row);
        Moment {
            trigger: None,
            is_ending: false,
            is_late: false,
            parts: Composition { heap_bytes: Some(self.usage[Gauge::Heap]), ..self.parts },
            usage: self.usage,
            rows,
            sites: self.books.sites.iter().map(|site| site.now()).collect(),
            trends: self.growth.trends(&self.books.sites),
        }
    }

    /// Keeps the present for [`Self::take_mark`].
    pub fn mark(&mut self, trigger: Trigger) {
        self.keep(trigger, Self::present);
    }

    fn keep(&mut self, trigger: Trigger, moment: impl FnOnce(&Self) -> Moment) {
        if self.marks.waiting.len() < MOST_MARKS {
            self.marks.waiting.push_back(Moment { trigger: Some(trigger), ..moment(self) });
        }
    }

    /// The oldest moment that was marked: on request, at a threshold or at an OOM kill.
    pub fn take_mark(&mut self) -> Option<Moment> {
        self.marks.waiting.pop_front()
    }

    /// Marks the moment at which the footprint first passes each of these. One that it has passed already is now.
    pub fn mark_above(&mut self, thresholds: Vec<u64>) {
        self.marks.thresholds = thresholds;
        self.check_thresholds();
    }

    /// To be called when the footprint has a new peak.
    pub(super) fn check_thresholds(&mut self) {
        let (peak, before) = (self.peaks[Metric::PeakFootprint].bytes, self.marks.thresholds.len());
        self.marks.thresholds.retain(|&threshold| threshold >= peak);
        if self.marks.thresholds.len() < before {
            self.mark(Trigger::Threshold);
        }
    }

    /// To be called while the process of this row is still on the books.
    pub(super) fn before_exit(&mut self, row: u32, space: SpaceId, oom_killed: bool) {
        let is_first_or_last = self.rows[row as usize].pid == self.rows[0].pid || self.processes.len() == 1;
        let is_ending = self.ending.is_none() && is_first_or_last;
        let is_late = !self.members.contains_key(&space);
        let moment = |model: &Self| Moment { is_ending, is_late, ..model.present() };
        if oom_killed {
            self.keep(Trigger::OomKill, moment);
        }
        if is_ending {
            self.ending = Some(moment(self));
        }
    }
}
