//! Looking at the sites a few times a second, to keep the history of those that are large enough to matter.

use rustc_hash::FxHashMap;

use super::history::{History, STRETCH_NS};
use super::{Content, Label, Origin, SiteId, Sites};
use crate::profile::{Blame, Trend};

const LOOKS_IN_A_STRETCH: u64 = 3;
const SLOT_NS: u64 = STRETCH_NS / LOOKS_IN_A_STRETCH;
const MOST_HISTORIES: usize = 4096;
const SMALLEST_BYTES: u64 = 32 << 10;

pub struct Growth {
    looks: u64,
    pub next_look_ns: u64,
    /// A site gets a history once it has this much. It doubles whenever there are too many.
    admission_bytes: u64,
    histories: FxHashMap<(SiteId, Blame), History>,
    /// What earlier starts have left in memory files.
    left_behind: FxHashMap<(SiteId, Blame), u64>,
}

impl Default for Growth {
    fn default() -> Self {
        let (histories, left_behind) = Default::default();
        Self { looks: 0, next_look_ns: 0, admission_bytes: SMALLEST_BYTES, histories, left_behind }
    }
}

impl Growth {
    /// The sites have been as they are since the last call.
    #[cold]
    pub fn pass_time(&mut self, until_ns: u64, sites: &Sites) {
        if until_ns >= self.next_look_ns {
            self.admit(sites);
        }
        while until_ns >= self.next_look_ns {
            self.looks += 1;
            for (&(id, blame), history) in &mut self.histories {
                history.look(sites.get(id).live_bytes(blame));
                if self.looks.is_multiple_of(LOOKS_IN_A_STRETCH) {
                    history.end_stretch();
                }
            }
            // Regular looks at a regular sawtooth would show a slow ramp. Multiples of the golden ratio fit no period.
            let offset = (self.looks as f64 * 0.618_033_988_749_895).fract();
            self.next_look_ns = self.looks * SLOT_NS + (offset * SLOT_NS as f64) as u64;
        }
    }

    fn admit(&mut self, sites: &Sites) {
        for (site, id) in sites.iter().zip((0..).map(SiteId)) {
            for blame in Blame::ALL {
                let is_large = site.live_bytes(blame) >= self.admission_bytes;
                if is_large && site.key.origin != Origin::Label(Label::LazilyFreed) {
                    self.histories.entry((id, blame)).or_default();
                }
            }
            while self.histories.len() > MOST_HISTORIES {
                self.admission_bytes *= 2;
                self.histories.retain(|&(id, blame), history| {
                    history.highest_floor().max(sites.get(id).live_bytes(blame)) >= self.admission_bytes
                });
            }
        }
    }

    /// Of the sites that are growing. Each `site` is a [`SiteId`].
    pub fn trends(&self, sites: &Sites) -> Vec<Trend> {
        let trend = |(&(id, blame), history): (&(SiteId, Blame), &History)| {
            let live_bytes = sites.get(id).live_bytes(blame);
            let (recent_rate, sustained) = (history.recent_rate(), history.sustained(live_bytes));
            let (evidence, pins) = Default::default();
            Trend { site: id.0 as usize, blame, live_bytes, recent_rate, sustained, evidence, pins }
        };
        self.histories.iter().map(trend).filter(|trend| trend.live_bytes > 0 && trend.rate() > 0).collect()
    }

    pub fn begin_start(&mut self, sites: &Sites) {
        let files =
            sites.iter().zip((0..).map(SiteId)).filter(|(site, _)| matches!(site.key.content, Content::Memory(_)));
        let levels = files.flat_map(|(site, id)| Blame::ALL.map(|blame| ((id, blame), site.live_bytes(blame))));
        self.left_behind = levels.filter(|&(_, bytes)| bytes > 0).collect();
    }

    /// What a site has gained during this start: in the last ten seconds or so, or for as long as it has kept growing.
    pub fn gain(&self, sites: &Sites, id: SiteId, blame: Blame) -> u64 {
        let (site, history) = (sites.get(id), self.histories.get(&(id, blame)));
        let bytes = site.live_bytes(blame);
        let sustained = history.and_then(|history| history.sustained(bytes)).map_or(0, |growth| growth.grown_bytes);
        let from = match site.key.origin {
            // These came with the attach.
            Origin::Before(_) | Origin::Label(Label::BeforeAttach | Label::PageTables) => {
                history.and_then(History::lowest)
            }
            _ => Some(history.and_then(History::recent_low).unwrap_or(0)),
        };
        let in_start = bytes.saturating_sub(self.left_behind.get(&(id, blame)).copied().unwrap_or(0));
        bytes.saturating_sub(from.unwrap_or(bytes)).max(sustained).min(in_start)
    }

    /// The present, to within one look, even while no event comes.
    pub fn looked_until_ns(&self) -> u64 {
        self.looks.saturating_sub(1) * SLOT_NS
    }

    #[cfg(test)]
    pub fn histories(&self) -> usize {
        self.histories.len()
    }
}
