//! Threads for work that the collector must not wait for.

use std::thread::JoinHandle;

use nix::sys::signal::{SigSet, SigmaskHow};

/// Starts a thread that takes no signals, and that runs at the main thread's priority even if the collector starts it.
pub fn spawn_aside(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = std::thread::Builder::new().name(name.into()).spawn(|| {
        // SAFETY: both take only integers. On Linux a process's id names its main thread, and 0 the calling one.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, libc::getpriority(libc::PRIO_PROCESS, std::process::id())) };
        work();
    });
    mask.thread_set_mask()?;
    thread
}
