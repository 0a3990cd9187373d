//! What is held at one moment. It is copied when that moment matters and the profile comes later.

use std::collections::VecDeque;

use super::memory::Memory;
use super::sites::Bytes;
use super::sites::growth::Growth;
use super::window::{Gauge, Usage};
use crate::profile::{Composition, Trend, Trigger};

/// The OOM killer can strike faster than moments are taken. Thresholds and requests are bounded by themselves.
const MOST_MARKS: usize = 4;

#[derive(Clone)]
pub struct Moment {
    pub trigger: Option<Trigger>,
    /// The process that the trace ends with is ending.
    pub(super) is_ending: bool,
    /// It is about a process that ends, and the backend has reported that after the release of its memory.
    pub(super) is_late: bool,
    pub(super) is_without_probes: bool,
    /// Each page counted once.
    pub(super) parts: Composition,
    pub(super) usage: Usage,
    /// In the order of the rows.
    pub(super) rows: Vec<(u32, Usage)>,
    /// By site. Later sites had nothing.
    pub(super) sites: Vec<Bytes>,
    /// Likewise, their parts of the footprint.
    pub(super) footprints: Vec<Bytes>,
    pub(super) trends: Vec<Trend>,
}

impl Moment {
    pub(super) fn now(memory: &Memory, growth: &Growth) -> Self {
        let mut rows = Vec::from_iter(memory.spaces().map(|(row, space)| (row, space.usage)));
        rows.sort_unstable_by_key(|&(row, _)| row);
        let (whole, sites) = (&memory.whole, &memory.books.sites);
        Self {
            trigger: None,
            is_ending: false,
            is_late: false,
            is_without_probes: memory.removal.is_some(),
            parts: Composition { heap_bytes: Some(whole.usage[Gauge::Heap]), ..whole.parts },
            usage: whole.usage,
            rows,
            sites: sites.iter().map(|site| site.now()).collect(),
            footprints: sites.iter().map(|site| site.footprint()).collect(),
            trends: growth.trends(sites),
        }
    }

    /// Nothing, for a row that was not running.
    pub(super) fn usage_of(&self, row: u32) -> Usage {
        self.rows.binary_search_by_key(&row, |&(row, _)| row).map_or(Usage::default(), |index| self.rows[index].1)
    }
}

/// The moments that profiles are wanted of.
#[derive(Default)]
pub(super) struct Marks {
    pub waiting: VecDeque<Moment>,
    /// The footprints that have yet to be passed.
    pub thresholds: Vec<u64>,
    /// Just before the exit that ends the trace.
    pub ending: Option<Moment>,
}

impl Marks {
    pub fn keep(&mut self, trigger: Trigger, moment: impl FnOnce() -> Moment) {
        if trigger != Trigger::OomKill || self.waiting.len() < MOST_MARKS {
            self.waiting.push_back(Moment { trigger: Some(trigger), ..moment() });
        }
    }

    /// Whether this peak of the footprint is the first above any threshold.
    #[inline]
    pub fn passes_threshold(&mut self, peak_bytes: u64) -> bool {
        let before = self.thresholds.len();
        self.thresholds.retain(|&threshold| threshold >= peak_bytes);
        self.thresholds.len() < before
    }

    pub fn row_references(&mut self) -> impl Iterator<Item = &mut u32> {
        self.waiting.iter_mut().chain(&mut self.ending).flat_map(|moment| moment.rows.iter_mut().map(|(id, _)| id))
    }
}
