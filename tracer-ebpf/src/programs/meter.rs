//! Counting what the heap probes cost the target.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use tracer_ebpf::state::Costs;

use crate::kernel::{entry, now, of_cpu, repeat, setting};

/// Reading the clock twice would be a cost of its own, so one run in this many stands for the others.
const TIMED_RUNS: u64 = 64;
/// A longer run was preempted.
const LONGEST_RUN_NS: u64 = 100_000;

#[map]
static COSTS: PerCpuArray<Costs> = PerCpuArray::with_max_entries(1, 0);

/// One trap, and the run of the program that handles it.
pub struct Run {
    costs: &'static mut Costs,
    /// 0 unless this run is timed.
    started_ns: u64,
}

impl Run {
    #[inline(always)]
    pub fn start() -> Option<Self> {
        let costs = entry(COSTS.get_ptr_mut(0))?;
        costs.traps += 1;
        Some(Self { started_ns: if costs.traps % TIMED_RUNS == 0 { now() } else { 0 }, costs })
    }

    #[inline(always)]
    pub fn end(self, stepped: bool) {
        self.costs.stepped += u64::from(stepped);
        if self.started_ns != 0 {
            self.costs.program_ns += (now() - self.started_ns).min(LONGEST_RUN_NS) * TIMED_RUNS;
        }
    }
}

/// Over all CPUs.
#[inline(always)]
pub fn sum() -> Costs {
    let mut sum = Costs { traps: 0, stepped: 0, program_ns: 0 };
    repeat(setting!(cpus), add_costs, &mut sum);
    sum
}

extern "C" fn add_costs(cpu: u64, sum: &mut Costs) -> u64 {
    if let Some(costs) = entry(of_cpu(&COSTS, cpu as u32)) {
        sum.traps += costs.traps;
        sum.stepped += costs.stepped;
        sum.program_ns += costs.program_ns;
    }
    0
}
