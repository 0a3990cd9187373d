//! Counting what the heap probes cost the target.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use tracer_ebpf::state::Costs;

use crate::base::kernel::{now, repeat};
use crate::base::shared::{Word, of_cpu};
use crate::tree::counter;

/// Reading the clock twice would be a cost of its own, so one run in this many stands for the others.
const TIMED_RUNS: u64 = 64;
/// A longer run was interrupted.
const LONGEST_RUN_NS: u64 = 100_000;

/// As in [`Costs`], and then the start of the run that is being timed, or 0.
#[map]
static COSTS: PerCpuArray<[Word; 4]> = PerCpuArray::with_max_entries(1, 0);

/// Runs the program that handles one trap. The start is kept in memory, or the verifier would check `work` twice.
#[inline(always)]
pub fn count(is_stepped: bool, work: impl FnOnce()) {
    let Some([traps, stepped, program_ns, started_ns]) = COSTS.get(0) else { return };
    traps.set(traps.get() + 1);
    stepped.set(stepped.get() + u64::from(is_stepped));
    if traps.get() % TIMED_RUNS == 0 {
        started_ns.set(now());
    }
    work();
    if started_ns.get() != 0 {
        program_ns.set(program_ns.get() + (now() - started_ns.replace(0)).min(LONGEST_RUN_NS) * TIMED_RUNS);
    }
}

/// Over all CPUs.
#[inline(always)]
pub fn sum() -> Costs {
    let mut sum = Costs { traps: 0, stepped: 0, program_ns: 0 };
    repeat(counter::cpus_in_use(), add_costs, &mut sum);
    sum
}

extern "C" fn add_costs(cpu: u64, sum: &mut Costs) -> u64 {
    if let Some([traps, stepped, program_ns, _]) = of_cpu(&COSTS, cpu as u32) {
        sum.traps += traps.get();
        sum.stepped += stepped.get();
        sum.program_ns += program_ns.get();
    }
    0
}
