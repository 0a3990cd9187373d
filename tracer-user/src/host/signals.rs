//! Taking tracer's own signals as events, instead of by handlers.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;

use super::pollable::pollable;

/// The signals that end an `attach`.
const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
pub const STOPPING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
const OTHERS: [Signal; 5] = [Signal::SIGCONT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM, Signal::SIGWINCH];

/// A request to end that came while a report was being finished. That report is still written, and no further command starts.
pub static DEFERRED_END: OnceLock<Signal> = OnceLock::new();

/// Blocks signals so that they can be read. It must come before any thread is started, since threads inherit that.
pub struct Signals {
    descriptor: SignalFd,
    previous_mask: SigSet,
}

impl Signals {
    pub fn ending() -> Result<Self> {
        Self::block(ENDING)
    }

    pub fn relayed() -> Result<Self> {
        Self::block(ENDING.into_iter().chain(STOPPING).chain(OTHERS))
    }

    pub fn block(signals: impl IntoIterator<Item = Signal>) -> Result<Self> {
        let set = SigSet::from_iter(signals);
        let previous_mask = set.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
        Ok(Self {
            descriptor: SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            previous_mask,
        })
    }

    /// One that is pending, without waiting.
    pub fn take(&self) -> Option<Signal> {
        Signal::try_from(self.descriptor.read_signal().ok()??.ssi_signo as i32).ok()
    }

    /// Stops tracer as this signal would if it were not blocked, and returns when tracer goes on.
    pub fn stop_by(signal: Signal) {
        let set = SigSet::from(signal);
        let _ = raise(signal).and_then(|()| set.thread_unblock()).and_then(|()| set.thread_block());
    }

    /// To be called inside the runtime.
    pub fn listen(&self) -> Result<Listener<'_>> {
        Ok(Listener { ready: pollable(&self.descriptor)?, descriptor: &self.descriptor })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // What came for the command while it was ending must not cost the report.
        while self.take().is_some() {}
        let _ = self.previous_mask.thread_set_mask();
    }
}

pub struct Listener<'a> {
    ready: AsyncFd<OwnedFd>,
    descriptor: &'a SignalFd,
}

impl Listener<'_> {
    /// The next signal, and the process that sent it.
    pub async fn next(&self) -> Result<(Signal, u32)> {
        loop {
            let mut ready = self.ready.readable().await?;
            match self.descriptor.read_signal()? {
                Some(info) => return Ok((Signal::try_from(info.ssi_signo as i32)?, info.ssi_pid)),
                None => ready.clear_ready(),
            }
        }
    }
}
