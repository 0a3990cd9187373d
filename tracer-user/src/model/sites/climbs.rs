//! How each site has risen during the life of one process, however short that is.
//!
//! Only new highs count. So churn does not, nor does an interpreter that frees everything on its way out.

use rustc_hash::FxHashMap;

use super::{OwnerId, SiteId};
use crate::profile::Blame;

const LEAST_BYTES: i64 = 128 << 10;
const LEAST_STEPS: u32 = 8;
/// Highs that are closer than this are one step, as those of one request are.
const STEP_NS: u64 = 200_000;
const SHORTEST_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Climb {
    level: i64,
    pub high: i64,
    steps: u32,
    pub first_ns: u64,
    pub last_ns: u64,
    /// Over the bytes of the new highs: the sums of their times from the first, and of the squares of those.
    moments: [f64; 2],
    pub frees: u64,
}

impl Climb {
    /// Whether it rose at an even pace, and for longer than the process then lived on. What a process builds as it starts
    /// stops too early, and what it needs for a last task begins too late.
    fn is_steady(&self, born_ns: u64, end_ns: u64) -> bool {
        let length_ns = self.last_ns - self.first_ns;
        let lasts = length_ns >= SHORTEST_NS.max(end_ns - self.last_ns).max((end_ns - born_ns) / 10);
        // An even pace has a mean of 1/2 and a variance of 1/12.
        let mean = self.moments[0] / self.high as f64 / length_ns as f64;
        let variance = self.moments[1] / self.high as f64 / (length_ns as f64).powi(2) - mean * mean;
        let is_even = (0.35..0.65).contains(&mean) && (0.04..0.16).contains(&variance);
        self.high >= LEAST_BYTES && self.steps >= LEAST_STEPS && lasts && is_even
    }
}

pub struct Climbs {
    /// The first owner of its program, which stands for all of them.
    pub program: OwnerId,
    pub born_ns: u64,
    pub all: FxHashMap<(SiteId, Blame), Climb>,
}

impl Climbs {
    pub fn new(program: OwnerId, born_ns: u64) -> Self {
        Self { program, born_ns, all: FxHashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, site: SiteId, blame: Blame, bytes: i64, now_ns: u64) {
        let climb = self.all.entry((site, blame)).or_default();
        climb.level += bytes;
        if climb.level <= climb.high {
            return;
        }
        if climb.high == 0 {
            (climb.first_ns, climb.last_ns) = (now_ns, now_ns);
        }
        let (rise, time) = ((climb.level - climb.high) as f64, (now_ns - climb.first_ns) as f64);
        climb.moments = [climb.moments[0] + rise * time, climb.moments[1] + rise * time * time];
        climb.steps = climb.steps.saturating_add((now_ns - climb.last_ns >= STEP_NS).into());
        (climb.high, climb.last_ns) = (climb.level, now_ns);
    }

    #[inline]
    pub fn count_free(&mut self, site: SiteId) {
        self.all.entry((site, Blame::Allocation)).or_default().frees += 1;
    }

    /// Those that went on for as long as the process did, which ends now.
    pub fn steady(&self, end_ns: u64) -> impl Iterator<Item = (SiteId, Blame, &Climb)> {
        let steady = self.all.iter().filter(move |(_, climb)| climb.is_steady(self.born_ns, end_ns));
        steady.map(|(&(site, blame), climb)| (site, blame, climb))
    }
}
