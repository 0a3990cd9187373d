//! One phase while it is open, and what it comes to.

use rustc_hash::FxHashMap;

use super::scope::Scope;
use super::step::Step;
use super::summit::{MOST_SITES, Picture, Summit, largest};
use crate::event::{Loss, SpaceId};
use crate::model::memory::Memory;
use crate::model::sites::lately::Blamed;
use crate::model::sites::{Content, OwnerId, SiteId};
use crate::model::window::{AtPeak, Epoch, Peak};
use crate::profile::Composition;

/// A phase that is one of very many keeps so few sites, unless it has grown by this much.
const FEW_SITES: usize = 8;
const MUCH_BYTES: u64 = 16 << 20;

/// What a site has gained since the start.
#[derive(Default)]
struct Gain {
    now: Blamed,
    at_peak: AtPeak<Blamed>,
}

pub struct Open {
    pub scope: Scope,
    owner: Option<OwnerId>,
    start: Composition,
    summit: Summit,
    epoch: Epoch,
    heap: Peak,
    gains: FxHashMap<SiteId, Gain>,
}

#[derive(Clone)]
pub struct Outcome {
    /// The footprint, and the heap.
    pub at_start: [u64; 2],
    pub at_end: [u64; 2],
    /// For each: whether events had been missed by its end, or the probes removed.
    pub is_spoiled: [bool; 2],
    pub peak: Picture,
    pub heap_peak: Peak,
    pub grown: Vec<(SiteId, Blamed)>,
    pub retained: Vec<(SiteId, Blamed)>,
    /// Its figures rest on a guess at which of several processes a page counts for.
    pub is_guessed: bool,
}

fn levels(totals: &Composition) -> [u64; 2] {
    [totals.footprint_bytes(), totals.heap_bytes.unwrap_or(0)]
}

impl Open {
    pub fn new(scope: Scope, memory: &Memory) -> Self {
        let (start, owner) = (scope.totals(memory), memory.owner_of(scope.first_space()));
        let (summit, epoch, heap, gains) = Default::default();
        let mut open = Self { scope, owner, start, summit, epoch, heap, gains };
        open.observe(memory);
        open
    }

    /// `changes` are the event's own.
    #[inline]
    pub fn follow(&mut self, step: Step, changes: &[(SiteId, Blamed)], memory: &Memory) {
        let is_covered = step.space.map(|space| self.scope.covers(space));
        if is_covered == Some(false) && !self.scope.is_whole {
            return;
        }
        if step.hides {
            self.summit.close();
        }
        match step.ends_probes {
            Some(true) => self.keep_blame(),
            Some(false) => {}
            None if is_covered == Some(false) => {}
            None => self.book(changes, is_covered.is_some() || self.scope.is_whole, memory),
        }
        self.scope.read(step.space, memory);
        self.observe(memory);
    }

    /// Changes that may be anyone's count only for the sites that the phase has changed itself.
    fn book(&mut self, changes: &[(SiteId, Blamed)], are_own: bool, memory: &Memory) {
        for &(id, change) in changes {
            if !are_own && !self.gains.contains_key(&id) {
                continue;
            }
            let gain = self.gains.entry(id).or_default();
            gain.at_peak.preserve(self.epoch, gain.now);
            gain.now = gain.now + change;
            if matches!(memory.books.sites.key(id).content, Content::Shared | Content::Memory(_)) {
                self.scope.shared_bytes += change.held;
                self.scope.has_shared |= !self.scope.is_whole;
            }
        }
    }

    /// The blame by touch goes on from where that by allocation has ended.
    fn keep_blame(&mut self) {
        let as_held = |bytes: Blamed| Blamed { touched: bytes.held, ..bytes };
        for gain in self.gains.values_mut() {
            let at_peak = as_held(gain.at_peak.get(self.epoch, gain.now));
            *gain = Gain { now: as_held(gain.now), at_peak: AtPeak::saved(self.epoch, at_peak) };
        }
    }

    #[inline]
    fn observe(&mut self, memory: &Memory) {
        let (totals, now_ns) = (self.scope.totals(memory), memory.whole.now_ns);
        self.heap.observe(totals.heap_bytes.unwrap_or(0), now_ns);
        if self.summit.observe(&totals, now_ns, false) {
            self.epoch.advance();
        }
    }

    /// As of now. `helper` is ending it for its process, and is none of what it retains.
    pub fn outcome(&self, helper: Option<SpaceId>, is_detailed: bool, memory: &Memory) -> Outcome {
        let (sites, helper) = (&memory.books.sites, helper.and_then(|space| memory.owner_of(space)));
        let (at_start, peak) = (levels(&self.start), &self.summit.picture);
        let is_large = peak.totals.footprint_bytes() >= at_start[0] + MUCH_BYTES;
        let most = if is_detailed || is_large { MOST_SITES } else { FEW_SITES };
        let is_own = |id: SiteId| self.scope.is_whole || Some(sites.key(id).owner) == self.owner;
        let gains = || self.gains.iter().map(|(&id, gain)| (id, gain.now, gain.at_peak.get(self.epoch, gain.now)));
        let changed =
            gains().map(|(id, now, then)| (id, if is_own(id) { sites.get(id).blamed() - now + then } else { then }));
        let unchanged = sites.listed().iter().filter(|&&id| is_own(id) && !self.gains.contains_key(&id));
        let at_peak = largest(changed.chain(unchanged.map(|&id| (id, sites.get(id).blamed()))), most);
        let kept = gains().filter(|&(id, ..)| Some(sites.key(id).owner) != helper);
        Outcome {
            at_start,
            at_end: levels(&self.scope.totals(memory)),
            is_spoiled: [Loss::Levels, Loss::Heap]
                .map(|loss| memory.has_missed(loss) || memory.has_missed(Loss::Processes)),
            peak: Picture { sites: at_peak, is_without_probes: memory.removal.is_some(), ..peak.clone() },
            heap_peak: self.heap,
            grown: largest(gains().map(|(id, _, then)| (id, then)), most),
            retained: largest(kept.map(|(id, now, _)| (id, now)), most),
            is_guessed: self.scope.has_shared,
        }
    }
}
