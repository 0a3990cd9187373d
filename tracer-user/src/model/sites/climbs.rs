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
const SHORTEST_NS: u64 = 5_000_000;
/// A loop that fills a table takes larger steps than this, and a request mostly smaller ones.
const SMALL_STEP_BYTES: i64 = 128 << 10;
/// Such a loop is mostly over by then.
const LOOP_NS: u64 = 1_000_000_000;
/// How long an interpreter may take to shut down.
const SHUTDOWN_NS: u64 = 250_000_000;
/// No process starts up for longer.
const START_UP_NS: u64 = 10_000_000_000;

#[derive(Default)]
pub struct Climb {
    pub level: i64,
    pub high: i64,
    steps: u32,
    pub first_ns: u64,
    pub last_ns: u64,
    /// Over the bytes of the new highs: the sums of their times from the first, and of the squares of those.
    moments: [f64; 2],
    pub frees: i64,
}

impl Climb {
    fn length_ns(&self) -> u64 {
        self.last_ns - self.first_ns
    }

    fn is_even(&self) -> bool {
        // An even pace has a mean of 1/2 and a variance of 1/12.
        let mean = self.moments[0] / self.high as f64 / self.length_ns() as f64;
        let variance = self.moments[1] / self.high as f64 / (self.length_ns() as f64).powi(2) - mean * mean;
        let is_notable = self.high >= LEAST_BYTES && self.steps >= LEAST_STEPS && self.length_ns() >= SHORTEST_NS;
        is_notable && (0.35..0.65).contains(&mean) && (0.04..0.16).contains(&variance)
    }
}

pub struct Climbs {
    /// The first owner of its program, which stands for all of them.
    pub program: OwnerId,
    pub born_ns: u64,
    /// The OOM killer ends it, perhaps as it starts.
    pub is_killed: bool,
    pub all: FxHashMap<(SiteId, Blame), Climb>,
}

impl Climbs {
    pub fn new(program: OwnerId, born_ns: u64) -> Self {
        Self { program, born_ns, is_killed: false, all: FxHashMap::default() }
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
    pub fn count_frees(&mut self, site: SiteId, frees: i64) {
        self.all.entry((site, Blame::Allocation)).or_default().frees += frees;
    }

    /// Those that rose evenly for as long as the process worked, which ends now.
    pub fn steady(&self, end_ns: u64) -> impl Iterator<Item = (SiteId, Blame, &Climb)> {
        let steady = self.all.iter().filter(move |(_, climb)| climb.is_even() && self.lasts(climb, end_ns));
        steady.map(|(&(site, blame), climb)| (site, blame, climb))
    }

    /// What a process builds as it starts stops too early, and what it needs for a last task begins too late.
    ///
    /// Under a flood of requests, a worker's life is mostly its start and its end. Its work then shows by what it lacks: a
    /// process that is starting runs ever new code, and one that serves does not.
    fn lasts(&self, climb: &Climb, end_ns: u64) -> bool {
        let (length_ns, rest_ns) = (climb.length_ns(), end_ns - climb.last_ns);
        let during = climb.first_ns + length_ns / 4..climb.last_ns;
        let new_sites = self.all.values().filter(|other| during.contains(&other.first_ns)).count();
        let are_under = |one_in: usize| new_sites <= (self.all.len() / one_in).max(8);
        let has_small_steps = climb.high / i64::from(climb.steps) <= SMALL_STEP_BYTES;
        let fills_life =
            length_ns >= rest_ns.max((end_ns - self.born_ns) / 10) && (has_small_steps || length_ns >= LOOP_NS);
        let is_serving = has_small_steps && are_under(50);
        let is_short_but_sure = (fills_life && are_under(4)) || (is_serving && rest_ns <= SHUTDOWN_NS);
        (fills_life && length_ns >= START_UP_NS) || (is_short_but_sure && !self.is_killed)
    }
}
