//! A share of the target's time, which tracing draws on.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::host::clock::cpu_time;
use crate::host::pace::Pace;

const CHECK_PERIOD: Duration = Duration::from_millis(10);
/// A burst may use the allowance of this long at once.
pub const BURST_NS: f64 = 1e9;

pub struct Allowance {
    pub share: f64,
    pace: Pace,
    left_ns: f64,
    spent_ns: f64,
    checked: Instant,
    cpu_times: FxHashMap<u32, Duration>,
}

impl Allowance {
    /// What has been spent so far does not count against it.
    pub fn new(share: f64, spent_ns: f64) -> Self {
        let (pace, checked, cpu_times) = (Pace::one_part_in(50), Instant::now(), FxHashMap::default());
        Self { share, pace, left_ns: share * BURST_NS, spent_ns, checked, cpu_times }
    }

    pub fn is_due(&self) -> bool {
        self.pace.allows_every(CHECK_PERIOD)
    }

    /// Whether tracing these processes has cost too much, given the total so far.
    pub fn is_passed(&mut self, pids: &[u32], spent_ns: f64) -> bool {
        let elapsed = std::mem::replace(&mut self.checked, Instant::now()).elapsed();
        let now = pids.iter().filter_map(|&pid| Some((pid, cpu_time(pid)?)));
        let before = std::mem::replace(&mut self.cpu_times, now.collect());
        let used = self.cpu_times.iter().filter_map(|(pid, now)| now.checked_sub(*before.get(pid)?)).sum();
        self.pace.spent(self.checked);
        self.draw(elapsed.max(used), spent_ns)
    }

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
        let (mut budget, mut spent_ns) = (Allowance::new(0.1, 0.0), 0.0);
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
