//! What a trace is asked to do.

use crate::arch::page_size;
use crate::binary::OwnFunction;
use crate::event::Doubt;
use crate::profile::Blame;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum BackendChoice {
    /// eBPF where it is allowed, and ptrace elsewhere
    Auto,
    /// Exact figures and the heap; needs root
    Ebpf,
    /// Approximate figures and no heap; needs no privileges
    Ptrace,
}

/// What to measure, and how.
#[derive(Clone, Debug)]
pub struct Options {
    pub backend: BackendChoice,
    pub seccomp: bool,
    pub heap: bool,
    /// What the report says without `heap`.
    pub why_no_heap: Doubt,
    pub hold: bool,
    pub stacks: bool,
    pub blame: Blame,
    pub interpreter_frames: bool,
    /// Marks are to be seen, at a cost to every system call on the machine.
    pub marks: bool,
    /// The patterns of `--own`.
    pub own_code: Vec<String>,
    pub own_functions: Vec<OwnFunction>,
    pub buffer_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    /// The share of the target's time that heap probes may take.
    pub max_overhead: Option<f64>,
    /// Likewise for the stops of the ptrace backend, which is left with only polling beyond it.
    pub max_stop_overhead: Option<f64>,
    /// The command gets the same addresses in every run.
    pub fixed_addresses: bool,
}

impl Options {
    /// The cheapest trace: totals from the kernel, and nothing that explains them.
    pub const TOTALS: Self = Self {
        backend: BackendChoice::Auto,
        seccomp: false,
        heap: false,
        why_no_heap: Doubt::HeapDeclined,
        hold: true,
        stacks: false,
        blame: Blame::Touch,
        interpreter_frames: false,
        marks: false,
        own_code: Vec::new(),
        own_functions: Vec::new(),
        buffer_bytes: None,
        memory_limit_bytes: None,
        max_overhead: None,
        max_stop_overhead: None,
        fixed_addresses: false,
    };

    /// The kernel wants a power of two, and whole pages.
    pub fn ring_bytes(&self) -> u32 {
        // Each CPU can fill it, and the kernel takes half a millisecond to make each MiB.
        let cpus = std::thread::available_parallelism().map_or(2, |cpus| cpus.get().clamp(2, 8)) as u64;
        self.buffer_bytes.unwrap_or(cpus << if self.heap { 23 } else { 22 }).max(page_size()).next_power_of_two() as u32
    }
}
