//! What the running kernel should offer, from its version and settings. tracer probes for each feature, so a test that
//! asks here fails if a probe goes wrong.

use procfs::KernelVersion;

use super::Bench;

fn is_at_least(major: u8, minor: u8) -> bool {
    KernelVersion::current().unwrap() >= KernelVersion::new(major, minor, 0)
}

/// Whether resident memory can be read to the page.
pub fn has_exact_counters() -> bool {
    is_at_least(6, 2)
}

/// Whether the kernel reports each page that it charges to a cgroup.
pub fn has_charges() -> bool {
    is_at_least(6, 13)
}

/// Whether `/proc` is sure to add each CPU's own count to a counter. Some earlier kernels have that as a backport.
pub fn sums_counters() -> bool {
    is_at_least(6, 16)
}

/// Whether a return probe is sure to update a shadow stack.
pub fn has_return_call() -> bool {
    is_at_least(6, 11)
}

/// Whether `memory.reclaim` can be told to prefer swap.
pub fn has_reclaim_swappiness() -> bool {
    is_at_least(6, 11)
}

/// Whether `pagemap` can be scanned.
pub fn has_page_scan() -> bool {
    is_at_least(6, 7)
}

/// Whether a process's probes are sure to be placed in one call. Late releases of 6.6 can do that too.
pub fn has_multi_links() -> bool {
    is_at_least(6, 10)
}

/// Whether the kernel can preempt a tracepoint's program.
pub fn needs_twins() -> bool {
    is_at_least(7, 0)
}

/// How far a count of file or shared pages may lag, in MiB. In `/proc` that can be 64 faults of 16 pages each.
pub fn file_lag(bench: &Bench) -> f64 {
    if has_exact_counters() || bench.is_ebpf() { 0.3 } else { 4.0 }
}

/// `kernel.yama.ptrace_scope`, which is 0 without Yama.
pub fn yama_scope() -> u32 {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").map_or(0, |scope| scope.trim().parse().unwrap())
}
