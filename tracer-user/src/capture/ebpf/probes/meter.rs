//! Estimating what the heap probes cost the target.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracer_ebpf::state::{Costs, Signature};

use super::prober::Kernel;
use crate::arch::{starts_emulated, starts_stepped};
use crate::binary::{ProbePoint, Probes};

/// No machine's traps cost more, so that fewer of them than this would make notable need no closer look.
const DEAREST_TRAP_NS: f64 = 10_000.0;

/// What a trap costs on this machine, in a loop. Hypervisors and mitigations make that vary tenfold.
#[derive(Clone, Copy)]
struct Prices {
    emulated_ns: f64,
    stepped_ns: f64,
}

pub struct Meter {
    kernel: Kernel,
    prices: Option<Prices>,
}

impl Meter {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, prices: None }
    }

    /// The least that the probes have cost so far, unless it is sure to be under `notable_ns`.
    pub fn least_cost_ns(&mut self, notable_ns: f64) -> Result<Option<u64>> {
        Ok(self.cost_ns(notable_ns, 1.0)?.map(|cost_ns| cost_ns as u64))
    }

    pub fn hold_time(&self) -> Duration {
        self.kernel.lock().hold_time
    }

    pub fn program_ns(&self) -> Result<u64> {
        Ok(self.kernel.lock().programs.errands.counts()?.costs.program_ns)
    }

    /// With each trap at `coldness` times its price.
    pub fn cost_ns(&mut self, notable_ns: f64, coldness: f64) -> Result<Option<f64>> {
        let Costs { traps, stepped, program_ns } = self.kernel.lock().programs.errands.counts()?.costs;
        let prices = match self.prices {
            Some(prices) => prices,
            None if traps as f64 * DEAREST_TRAP_NS < notable_ns => return Ok(None),
            None => *self.prices.insert(measure_prices(&self.kernel)?),
        };
        let emulated = traps.saturating_sub(stepped);
        let traps_ns = emulated as f64 * prices.emulated_ns + stepped as f64 * prices.stepped_ns;
        Ok(Some(traps_ns * coldness + program_ns as f64))
    }
}

/// Probes two functions of tracer's own, and times them.
fn measure_prices(kernel: &Kernel) -> Result<Prices> {
    const CALLS: u32 = 32;
    const ROUNDS: usize = 5;
    let functions: [extern "C" fn(); 2] = [starts_emulated, starts_stepped];
    let maps = procfs::process::Process::myself()?.maps()?;
    let point = |function: extern "C" fn()| {
        let address = function as usize as u64;
        let map = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address))?;
        Some(ProbePoint { offset: address - map.address.0 + map.offset, signature: Signature::Free, stepped: false })
    };
    let entries = functions.into_iter().map(point).collect::<Option<_>>().context("tracer cannot find its own code")?;
    kernel.lock().cover_self(&Probes { entries, ..Probes::default() })?;
    let [emulated_ns, stepped_ns] = functions.map(|function| {
        let mut rounds = [(); ROUNDS].map(|()| {
            let started = Instant::now();
            (0..CALLS).for_each(|_| function());
            started.elapsed()
        });
        rounds.sort_unstable();
        rounds[ROUNDS / 2].as_nanos() as f64 / f64::from(CALLS)
    });
    log::debug!("a trap costs {emulated_ns:.0} ns, or {stepped_ns:.0} ns with a single step");
    Ok(Prices { emulated_ns, stepped_ns })
}
