//! Counting what the heap probes cost the target.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use tracer_ebpf::state::{Costs, STEPPED};

use crate::kernel::{entry, now};

/// Reading the clock twice would be a cost of its own, so one run in this many stands for the others.
const TIMED_RUNS: u64 = 64;
/// A longer run was preempted.
const LONGEST_RUN_NS: u64 = 100_000;

#[map]
static COSTS: PerCpuArray<Costs> = PerCpuArray::with_max_entries(1, 0);

/// Counts the trap of the probe with this cookie, and the time that `work` takes.
#[inline(always)]
pub fn run<T>(cookie: u64, work: impl FnOnce() -> T) -> Option<T> {
    let costs = entry(COSTS.get_ptr_mut(0))?;
    costs.traps += 1;
    costs.stepped += cookie / STEPPED;
    let started = if costs.traps % TIMED_RUNS == 0 { now() } else { 0 };
    let result = work();
    if started != 0 {
        costs.program_ns += (now() - started).min(LONGEST_RUN_NS) * TIMED_RUNS;
    }
    Some(result)
}
