//! What is held at one moment. It is copied when that moment matters and the profile comes later.

use std::collections::VecDeque;

use super::cgroup::Split;
use super::evidence;
use super::sites::{Bytes, SiteId};
use super::state::State;
use super::window::{Gauge, Usage};
use crate::profile::{Blame, Composition, OomKill, Trend, Trigger};

#[derive(Clone)]
pub struct Moment {
    pub trigger: Option<Trigger>,
    pub(super) at_ns: u64,
    /// How many OOM kills there had been.
    pub(super) kills: u64,
    pub(super) cgroup: Option<Split>,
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
    /// Only at an OOM kill: by site, what it had gained under each blame.
    pub(super) gains: Vec<[u64; 2]>,
}

impl Moment {
    pub(super) fn now(State { processes, threads, memory, growth, cgroup, .. }: &State) -> Self {
        let mut rows = Vec::from_iter(memory.spaces().map(|(row, space)| (row, space.usage)));
        rows.sort_unstable_by_key(|&(row, _)| row);
        let (whole, sites) = (&memory.whole, &memory.books.sites);
        let (mut trends, now_ns) = (growth.trends(sites), whole.now_ns.max(growth.looked_until_ns()));
        memory.books.recycling.join(&mut trends, sites, now_ns);
        evidence::gather(&mut trends, memory, threads, now_ns);
        Self {
            trigger: None,
            at_ns: whole.now_ns,
            kills: processes.kills.count,
            cgroup: cgroup.split(whole),
            is_ending: false,
            is_late: false,
            is_without_probes: memory.removal.is_some(),
            parts: Composition { heap_bytes: Some(whole.usage[Gauge::Heap]), ..whole.parts },
            usage: whole.usage,
            rows,
            sites: sites.iter().map(|site| site.now()).collect(),
            footprints: sites.iter().map(|site| site.footprint()).collect(),
            trends,
            gains: Vec::new(),
        }
    }

    pub(super) fn with_gains(self, State { memory, growth, .. }: &State) -> Self {
        let gain = |index| Blame::ALL.map(|blame| growth.gain(&memory.books.sites, SiteId(index as u32), blame));
        Self { gains: (0..self.sites.len()).map(gain).collect(), ..self }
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
        if trigger != Trigger::OomKill || OomKill::may_wait(self.waiting.iter().map(|moment| moment.sites.len())) {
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
