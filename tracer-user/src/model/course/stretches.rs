//! The whole run as a bounded number of stretches, each with the sites of its highest moment.
//!
//! Neighbours are joined where that loses least: short ones first, and those of a like height. So a bump keeps its own
//! peak, and its narrow place in time, however long the run gets.

use super::step::Step;
use super::summit::{MOST_SITES, Picture, Summit, largest};
use crate::model::memory::Memory;
use crate::model::window::Gauge;

const MOST_STRETCHES: usize = 1024;
const SHORTEST_NS: u64 = 8_000_000;
/// With very many large sites a stretch is longer, so that looking at them takes a hundredth of the time.
const NS_FOR_A_SITE: u64 = 2_000;
/// Two stretches of one height count as this far apart, since their sites can differ.
const LEAST_DIFFERENCE: f64 = 0.02;

#[derive(Clone)]
pub struct Stretch {
    pub start_ns: u64,
    pub highest: Picture,
    pub summed_anon_bytes: u64,
}

impl Stretch {
    fn bytes(&self) -> u64 {
        self.highest.totals.footprint_bytes()
    }
}

#[derive(Default)]
pub struct Stretches {
    past: Vec<Stretch>,
    /// These are of the present one.
    start_ns: u64,
    end_ns: u64,
    summit: Summit,
    summed_anon_bytes: u64,
}

impl Stretches {
    #[inline]
    pub(super) fn before(&mut self, step: Step, memory: &mut Memory) {
        if memory.whole.now_ns >= self.end_ns {
            self.begin_next(memory);
        }
        if step.hides {
            self.summit.close();
        }
    }

    #[inline]
    pub(super) fn after(&mut self, memory: &mut Memory) {
        if self.summit.observe(&memory.whole.parts, memory.whole.now_ns, memory.removal.is_some()) {
            self.summed_anon_bytes = memory.whole.usage[Gauge::Anon];
            memory.books.sites.take_moment();
        }
    }

    #[cold]
    pub(super) fn begin_next(&mut self, memory: &mut Memory) {
        let now_ns = memory.whole.now_ns;
        if self.end_ns > 0 {
            self.past.extend(self.latest(memory, now_ns));
            self.start_ns = now_ns;
        }
        if self.past.len() >= MOST_STRETCHES {
            self.thin(now_ns);
        }
        memory.books.sites.prune(memory.whole.parts.footprint_bytes());
        self.end_ns = now_ns + SHORTEST_NS.max(memory.books.sites.listed().len() as u64 * NS_FOR_A_SITE);
        self.summit = Summit::default();
        self.after(memory);
    }

    /// The present stretch, and one for the calm after it if that is at another level.
    fn latest(&self, memory: &Memory, until_ns: u64) -> impl Iterator<Item = Stretch> + use<> {
        let (sites, whole) = (&memory.books.sites, &memory.whole);
        let at_summit = largest(sites.listed().iter().map(|&id| (id, sites.at_moment(id))), MOST_SITES);
        let highest = Picture { sites: at_summit, ..self.summit.picture.clone() };
        let present = Stretch { start_ns: self.start_ns, highest, summed_anon_bytes: self.summed_anon_bytes };
        let calm = (until_ns >= self.end_ns + SHORTEST_NS).then(|| Stretch {
            start_ns: self.end_ns,
            highest: Picture {
                at_ns: self.end_ns,
                totals: whole.parts,
                is_without_probes: memory.removal.is_some(),
                sites: largest(sites.listed().iter().map(|&id| (id, sites.get(id).blamed())), MOST_SITES),
            },
            summed_anon_bytes: whole.usage[Gauge::Anon],
        });
        let calm = calm.filter(|calm| calm.bytes() != present.bytes() || calm.highest.sites != present.highest.sites);
        [present].into_iter().chain(calm)
    }

    /// Joins up to an eighth of the pairs of neighbours.
    fn thin(&mut self, end_ns: u64) {
        let loss = |index: usize| {
            let [first, second] = [index, index + 1].map(|index| self.past[index].bytes());
            let length_ns = self.past.get(index + 2).map_or(end_ns, |next| next.start_ns) - self.past[index].start_ns;
            (first.abs_diff(second) as f64 / first.max(second).max(1) as f64 + LEAST_DIFFERENCE) * length_ns as f64
        };
        let mut pairs = Vec::from_iter((0..self.past.len() - 1).map(|index| (loss(index), index)));
        pairs.sort_by(|first, second| first.0.total_cmp(&second.0));
        let (mut is_joined, mut is_kept) = (vec![false; self.past.len()], vec![true; self.past.len()]);
        for &(_, index) in &pairs[..pairs.len() / 8] {
            if is_joined[index] || is_joined[index + 1] {
                continue;
            }
            is_joined[index..=index + 1].fill(true);
            is_kept[index + usize::from(self.past[index + 1].bytes() <= self.past[index].bytes())] = false;
            self.past[index + 1].start_ns = self.past[index].start_ns;
        }
        let mut is_kept = is_kept.into_iter();
        self.past.retain(|_| is_kept.next() == Some(true));
    }

    pub fn until(&self, end_ns: u64, memory: &Memory) -> Vec<Stretch> {
        self.past.iter().cloned().chain(self.latest(memory, end_ns)).collect()
    }
}
