//! The kernel's clocks.

use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid, clock_getres, clock_gettime};
use nix::unistd::Pid;

fn read_ns(clock: ClockId) -> u64 {
    Duration::from(clock_gettime(clock).expect("Linux has this clock")).as_nanos() as u64
}

/// The time that events carry.
pub fn now_ns() -> u64 {
    read_ns(ClockId::CLOCK_MONOTONIC)
}

/// For how long the machine has been suspended, which [`now_ns`] leaves out.
pub fn suspended_ns() -> u64 {
    read_ns(ClockId::CLOCK_BOOTTIME).saturating_sub(now_ns())
}

/// The calling thread's CPU time. Unlike the time of day, it measures a cost the same on a busy machine.
pub fn work_ns() -> u64 {
    read_ns(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

/// The kernel's timer period.
pub fn tick() -> Duration {
    clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).expect("Linux has this clock").into()
}

/// `None` once the process is gone. It lacks up to a [`tick`] of each thread that is on a CPU.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    clock_getcpuclockid(Pid::from_raw(pid as i32)).and_then(clock_gettime).ok().map(Duration::from)
}
