//! `--max-overhead`: removing the heap probes once they cost the target too much.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::meter::Meter;
use crate::host::clock::cpu_time;
use crate::host::pace::Pace;

const CHECK_PERIOD: Duration = Duration::from_millis(10);
/// A burst may use the allowance of this long at once.
const BURST_NS: f64 = 1e9;
/// Traps that take only a small share of a service's time come far apart, and find the caches cold. Under pgbench, each
/// costs PostgreSQL this many times its price in a loop.
const COLD_FACTOR: f64 = 5.0;
/// Placing a process's probes is half of what they cost it. Their pages are then copied, and they are removed again.
const HOLD_FACTOR: f64 = 2.0;

/// What a budget pays for.
#[derive(Clone, Copy, PartialEq)]
pub enum Probes {
    Heap,
    /// What is left after those. Their traps cost less than their program, which is timed, so twice that covers both.
    LargeRequests,
}

/// A share of the target's time, which the probes draw on.
pub struct Budget {
    pub share: f64,
    pub probes: Probes,
    pace: Pace,
    left_ns: f64,
    spent_ns: f64,
    checked: Instant,
    cpu_times: FxHashMap<u32, Duration>,
}

impl Budget {
    pub fn new(share: f64) -> Self {
        let (pace, checked, cpu_times) = (Pace::one_part_in(50), Instant::now(), FxHashMap::default());
        Self { share, probes: Probes::Heap, pace, left_ns: share * BURST_NS, spent_ns: 0.0, checked, cpu_times }
    }

    /// The same share, for the probes that come after these.
    pub fn for_large_requests(&self, meter: &mut Meter) -> Result<Self> {
        let next = Self { probes: Probes::LargeRequests, ..Self::new(self.share) };
        Ok(Self { spent_ns: next.cost_ns(meter)?, ..next })
    }

    pub fn is_due(&self) -> bool {
        self.pace.allows_every(CHECK_PERIOD)
    }

    /// Whether the probes in these processes have cost too much.
    pub fn is_passed(&mut self, meter: &mut Meter, pids: &[u32]) -> Result<bool> {
        let elapsed = std::mem::replace(&mut self.checked, Instant::now()).elapsed();
        let now = pids.iter().filter_map(|&pid| Some((pid, cpu_time(pid)?)));
        let before = std::mem::replace(&mut self.cpu_times, now.collect());
        let used = self.cpu_times.iter().filter_map(|(pid, now)| now.checked_sub(*before.get(pid)?)).sum();
        self.pace.spent(self.checked);
        Ok(self.draw(elapsed.max(used), self.cost_ns(meter)?))
    }

    fn cost_ns(&self, meter: &mut Meter) -> Result<f64> {
        Ok(match self.probes {
            Probes::Heap => {
                let traps_ns = meter.cost_ns(self.share * BURST_NS / 2.0, COLD_FACTOR)?.unwrap_or(0.0);
                traps_ns + HOLD_FACTOR * meter.hold_time().as_nanos() as f64
            }
            Probes::LargeRequests => meter.program_ns()? as f64 * 2.0,
        })
    }

    /// `spent_ns` is the total so far.
    fn draw(&mut self, time: Duration, spent_ns: f64) -> bool {
        let cost_ns = spent_ns - std::mem::replace(&mut self.spent_ns, spent_ns);
        self.left_ns = (self.left_ns + self.share * time.as_nanos() as f64 - cost_ns).min(self.share * BURST_NS);
        self.left_ns < 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many periods of 100 ms a budget of 10% is passed, given each period's cost in milliseconds.
    fn periods_until_passed(costs: impl IntoIterator<Item = u32>) -> Option<usize> {
        let (mut budget, mut spent_ns) = (Budget::new(0.1), 0.0);
        costs.into_iter().position(|cost| {
            spent_ns += f64::from(cost) * 1e6;
            budget.draw(Duration::from_millis(100), spent_ns)
        })
    }

    #[test]
    fn a_steady_cost_passes_only_above_the_share() {
        assert_eq!(periods_until_passed([9; 1000]), None);
        assert_eq!(periods_until_passed([13; 1000]), Some(33));
        assert_eq!(periods_until_passed([80; 1000]), Some(1));
    }

    #[test]
    fn a_burst_is_allowed_and_a_quiet_hour_saves_up_no_more() {
        assert_eq!(periods_until_passed([[90].as_slice(), &[0; 9]].concat().repeat(100)), None);
        assert_eq!(periods_until_passed([[0; 36_000].as_slice(), &[80; 10]].concat()), Some(36_001));
    }
}
