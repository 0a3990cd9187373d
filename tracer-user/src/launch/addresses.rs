//! `--fixed-addresses`: a process inherits from the thread that forks it whether its addresses are random.

use anyhow::{Context, Result};
use nix::sys::personality::{self, Persona};

/// What `start` forks gets the same addresses at each `exec`. tracer's own helpers keep random ones.
pub fn fixed_for<T>(start: impl FnOnce() -> Result<T>) -> Result<T> {
    let fix = "in Docker, add --security-opt seccomp=unconfined, or do without it and use --tolerance 2%+1MiB. A \
        baseline passes the flag on, so write that again without it";
    let before = personality::get()
        .and_then(|usual| personality::set(usual | Persona::ADDR_NO_RANDOMIZE))
        .with_context(|| format!("a seccomp filter forbids --fixed-addresses; {fix}"))?;
    let started = start();
    personality::set(before)?;
    started
}
