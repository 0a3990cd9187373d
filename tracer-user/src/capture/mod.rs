//! Starting or attaching to a target, and producing the events that describe it.

mod backend;
mod caller;
mod cgroup;
mod cgroupfs;
mod collector;
mod companion;
mod doctor;
mod ebpf;
mod files;
mod helper;
mod inherited;
mod janitor;
mod launch;
mod members;
mod observer;
mod pace;
mod pagemap;
mod priority;
mod ptrace;
mod rights;
mod sampler;
mod seccomp;
mod session;
mod signals;
mod snapshot;
mod syscall;
mod target;
mod tracee;
mod trial;
mod waiter;

use std::os::fd::{AsFd, OwnedFd};

use nix::time::{ClockId, clock_gettime};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc::UnboundedSender;

pub use backend::BackendChoice;
pub use caller::Caller;
pub use doctor::{Checkup, Feature, Obstacle, Reach, Role, State, examine};
#[cfg(fuzzing)]
pub use ebpf::KernelTypes;
pub use ebpf::keep_links;
pub use launch::{Command, LaunchError};
pub use observer::Observer;
pub use priority::spawn_aside;
pub use session::{attach, run};
pub use signals::Signals;
pub use target::Target;
pub use trial::{Outcome, check_limits_work, trial};

use crate::event::{Doubt, Event};
use crate::profile::Blame;
use crate::symbols::OwnFunction;

/// What to measure, and how.
#[derive(Clone, Debug)]
pub struct Options {
    pub backend: BackendChoice,
    pub seccomp: bool,
    pub heap: bool,
    pub hold: bool,
    pub stacks: bool,
    pub blame: Blame,
    pub interpreter_frames: bool,
    pub own_functions: Vec<OwnFunction>,
    pub buffer_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    /// The share of the target's time that heap probes may take.
    pub max_overhead: Option<f64>,
}

impl Options {
    /// The cheapest trace: totals from the kernel, and nothing that explains them.
    pub const TOTALS: Self = Self {
        backend: BackendChoice::Auto,
        seccomp: false,
        heap: false,
        hold: true,
        stacks: false,
        blame: Blame::Touch,
        interpreter_frames: false,
        own_functions: Vec::new(),
        buffer_bytes: None,
        memory_limit_bytes: None,
        max_overhead: None,
    };

    /// The kernel wants a power of two.
    fn ring_bytes(&self) -> u32 {
        // Each CPU can fill it, and the kernel takes half a millisecond to make each MiB.
        let cpus = std::thread::available_parallelism().map_or(2, |cpus| cpus.get().clamp(2, 8)) as u64;
        self.buffer_bytes.unwrap_or(cpus << if self.heap { 23 } else { 22 }).next_power_of_two() as u32
    }
}

/// Carries events from other threads to the collector, which applies them after what the kernel has queued.
#[derive(Clone)]
struct Notes(UnboundedSender<(u64, Event)>);

impl Notes {
    fn send(&self, time_ns: u64, event: Event) {
        // Once the trace is over, nobody listens.
        let _ = self.0.send((time_ns, event));
    }

    fn doubt(&self, pid: u32, doubt: Doubt) {
        self.send(now_ns(), doubt.for_process(pid));
    }
}

/// Lets the runtime wait until a descriptor is readable.
fn pollable(descriptor: impl AsFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    let copy = descriptor.as_fd().try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the copy, so it stays open.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}

fn clock_ns(clock: ClockId) -> u64 {
    std::time::Duration::from(clock_gettime(clock).expect("Linux has this clock")).as_nanos() as u64
}

fn now_ns() -> u64 {
    clock_ns(ClockId::CLOCK_MONOTONIC)
}

/// Tests and the benchmark name features in `TRACER_WITHOUT`, to reach the paths that older kernels take.
fn is_switched_off(feature: &str) -> bool {
    std::env::var("TRACER_WITHOUT").is_ok_and(|features| features.split(',').any(|name| name == feature))
}
