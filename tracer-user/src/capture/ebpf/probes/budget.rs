//! `--max-overhead`: removing the heap probes once they cost the target too much.

use anyhow::Result;

use super::meter::Meter;
use crate::capture::allowance::{Allowance, BURST_NS};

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

pub struct Budget {
    pub allowance: Allowance,
    pub probes: Probes,
}

impl Budget {
    pub fn new(share: f64) -> Self {
        Self { allowance: Allowance::new(share, 0.0), probes: Probes::Heap }
    }

    /// The same share, for the probes that come after these.
    pub fn for_large_requests(mut self, meter: &mut Meter) -> Result<Self> {
        self.probes = Probes::LargeRequests;
        Ok(Self { allowance: Allowance::new(self.allowance.share, self.cost_ns(meter)?), ..self })
    }

    /// Whether the probes in these processes have cost too much.
    pub fn is_passed(&mut self, meter: &mut Meter, pids: &[u32]) -> Result<bool> {
        Ok(self.allowance.is_passed(pids, self.cost_ns(meter)?))
    }

    fn cost_ns(&self, meter: &mut Meter) -> Result<f64> {
        Ok(match self.probes {
            Probes::Heap => {
                let traps_ns = meter.cost_ns(self.allowance.share * BURST_NS / 2.0, COLD_FACTOR)?.unwrap_or(0.0);
                traps_ns + HOLD_FACTOR * meter.hold_time().as_nanos() as f64
            }
            Probes::LargeRequests => meter.program_ns()? as f64 * 2.0,
        })
    }
}
