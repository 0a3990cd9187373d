//! Attaching a program to one of perf's software events, which belong to one CPU each.

use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use aya_obj::generated::perf_type_id::PERF_TYPE_SOFTWARE;

use crate::capture::ebpf::sys::{self, Extent};

/// A CPU that comes online later has no event.
pub fn attach(program: BorrowedFd, number: u64) -> Result<Vec<OwnedFd>> {
    let cpus = aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")?;
    let on_cpu = |cpu| {
        sys::link_to_event(program, 0, Extent::Cpu(cpu), |attributes| {
            (attributes.type_, attributes.config) = (PERF_TYPE_SOFTWARE as u32, number);
            // The kernel never throttles a software event that has each occurrence as a sample.
            attributes.__bindgen_anon_1.sample_period = 1;
        })
    };
    let fix = "run tracer with sudo, or with kernel.perf_event_paranoid at 2 or less, and allow it perf_event_open";
    cpus.into_iter().map(on_cpu).collect::<Result<_, _>>().with_context(|| format!("cannot see page faults; {fix}"))
}
