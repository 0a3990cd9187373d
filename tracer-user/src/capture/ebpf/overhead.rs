//! Estimating what the heap probes cost the target, and deciding when that is too much.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use tracer_ebpf::state::{Costs, Signature};

use super::prober::Kernel;
use crate::symbols::{ProbePoint, Probes};

const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// A burst may use the allowance of this long at once.
const BURST_NS: f64 = 1e9;
/// No machine's traps cost more, so that fewer of them than this would make notable need no closer look.
const DEAREST_TRAP_NS: f64 = 10_000.0;

/// Traps that take only a small share of a service's time come far apart, and find the caches cold. Under pgbench, each
/// costs PostgreSQL this many times its price in a loop.
const COLD_FACTOR: f64 = 5.0;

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

    fn cost_ns(&mut self, notable_ns: f64, coldness: f64) -> Result<Option<f64>> {
        let Costs { traps, stepped, program_ns } = self.kernel.lock().programs.costs()?;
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

#[unsafe(naked)]
extern "C" fn starts_emulated() {
    std::arch::naked_asm!("push rbx", "pop rbx", "ret")
}

#[unsafe(naked)]
extern "C" fn starts_stepped() {
    std::arch::naked_asm!("mov eax, 0", "ret")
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
    kernel.lock().release(std::process::id());
    log::debug!("a trap costs {emulated_ns:.0} ns, or {stepped_ns:.0} ns with a single step");
    Ok(Prices { emulated_ns, stepped_ns })
}

/// A share of the target's time, which the probes draw on.
pub struct Budget {
    pub share: f64,
    left_ns: f64,
    spent_ns: f64,
    checked: Instant,
    cpu_times: FxHashMap<u32, Duration>,
}

impl Budget {
    pub fn new(share: f64) -> Self {
        Self { share, left_ns: share * BURST_NS, spent_ns: 0.0, checked: Instant::now(), cpu_times: Default::default() }
    }

    pub fn is_due(&self) -> bool {
        self.checked.elapsed() >= CHECK_PERIOD
    }

    /// Whether the probes in these processes have cost too much.
    pub fn is_passed(&mut self, meter: &mut Meter, pids: &[u32]) -> Result<bool> {
        let elapsed = std::mem::replace(&mut self.checked, Instant::now()).elapsed();
        let cpu_time =
            |pid| Some((pid, clock_gettime(clock_getcpuclockid(Pid::from_raw(pid as i32)).ok()?).ok()?.into()));
        let before = std::mem::replace(&mut self.cpu_times, pids.iter().copied().filter_map(cpu_time).collect());
        let used = self.cpu_times.iter().filter_map(|(pid, now)| now.checked_sub(*before.get(pid)?)).sum();
        let spent_ns = meter.cost_ns(self.share * BURST_NS / 10.0, COLD_FACTOR)?.unwrap_or(0.0);
        Ok(self.draw(elapsed.max(used), spent_ns))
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
