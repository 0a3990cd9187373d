//! What running processes hold now, read from outside without stopping them or making a page resident.

mod census;
mod doubts;
#[cfg(any(test, fuzzing))]
pub mod forged;
mod glibc;
mod jemalloc;
mod memory;
mod modules;
mod pages;
mod process;
mod pymalloc;
mod survey;
mod target;
mod threads;
mod types;
mod verdict;

use std::io::ErrorKind;

use anyhow::{Error, Result, anyhow};

use crate::host::courtesy::Courtesy;
use crate::host::rights::ptrace_scope;
use crate::output::console::say;
use crate::profile::inspection::Inspection;

const MAKING_WAY: &str =
    "tracer: every CPU is busy, so this reads slowly and makes way; `tracer inspect --hurry` does not\n";

/// It fails if none of them can be read. Others that cannot get a warning.
pub fn inspect(pids: &[u32], hurries: bool) -> Result<Inspection> {
    let (mut processes, mut failures) = (Vec::new(), Vec::new());
    let courtesy = (!hurries).then(|| Courtesy::new(|| say(MAKING_WAY)));
    for &pid in pids {
        match process::inspect(pid, courtesy.as_ref()) {
            Ok(process) => processes.push(process),
            Err(cause) => failures.push(explain(pid, cause)),
        }
    }
    if processes.is_empty() && !failures.is_empty() {
        return Err(failures.swap_remove(0));
    }
    Ok(Inspection::new(processes, failures.iter().map(|failure| format!("{failure:#}")).collect()))
}

fn explain(pid: u32, cause: Error) -> Error {
    let code = cause.downcast_ref::<std::io::Error>().map(|error| (error.kind(), error.raw_os_error()));
    match code {
        Some((ErrorKind::PermissionDenied, _)) => {
            let yama =
                if ptrace_scope() > 0 { ", and kernel.yama.ptrace_scope keeps even your own from you" } else { "" };
            anyhow!("you may not read process {pid}{yama}; use sudo, or in a container, the capability SYS_PTRACE")
        }
        Some((ErrorKind::NotFound, _) | (_, Some(libc::ESRCH))) => {
            anyhow!("process {pid} has no memory: it has ended, or is a kernel thread")
        }
        _ => cause.context(format!("cannot inspect process {pid}")),
    }
}
