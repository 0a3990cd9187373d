//! A metric that is compared with a baseline.

use super::Tolerance;
use crate::metric::Metric;

/// A small phase differs from run to run by an allocator's arena or two, whatever its size.
const PHASE_NOISE_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub metric: Metric,
    pub tolerance: Tolerance,
    /// The user has not named the metric, so it is left out if the baseline has no phases.
    pub is_default: bool,
    pub has_own_tolerance: bool,
}

impl Comparison {
    pub fn limit_above(&self, baseline: u64) -> u64 {
        let is_noisy = self.metric.is_only_of_phases() && !self.has_own_tolerance;
        self.tolerance.above(baseline).saturating_add(if is_noisy { PHASE_NOISE_BYTES } else { 0 })
    }
}
