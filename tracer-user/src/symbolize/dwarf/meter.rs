//! Stops the DWARF libraries when one file takes too much time, memory or stack.
//!
//! The format lets any number of entries share one long table, and nest without end, so a file's size bounds none of
//! the three. The libraries have no limits of their own, but they give up when a read fails.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::binary::limits::Claim;

const MAX_CPU_TIME: Duration = Duration::from_secs(30);
const MAX_STACK_BYTES: usize = 1 << 20;
/// Most lookups read less than this, and so make no system call.
const BYTES_BETWEEN_AUDITS: usize = 8192;

/// One thread uses it at a time. The atomics only let the readers that borrow it move between threads.
#[derive(Default)]
pub struct Meter {
    bytes_to_audit: AtomicUsize,
    /// The stack grows downwards.
    lowest_stack: AtomicUsize,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// At the previous audit of this run.
    previous: Option<Usage>,
    cpu_time: Duration,
    memory: Claim,
    refusal: Option<anyhow::Error>,
}

#[derive(Clone, Copy)]
struct Usage {
    thread_time: Duration,
    peak_resident_bytes: u64,
}

impl Meter {
    /// Runs work that reads through this meter. It fails if any of those reads was refused.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        self.account().previous = None;
        self.bytes_to_audit.store(BYTES_BETWEEN_AUDITS, Relaxed);
        self.lowest_stack.store(stack_position().saturating_sub(MAX_STACK_BYTES), Relaxed);
        let result = work();
        self.account().refusal.take().map_or(Ok(result), Err)
    }

    #[inline]
    pub fn read(&self, bytes: usize) -> gimli::Result<()> {
        let left = self.bytes_to_audit.load(Relaxed);
        if left <= bytes || stack_position() < self.lowest_stack.load(Relaxed) {
            return self.audit();
        }
        self.bytes_to_audit.store(left - bytes, Relaxed);
        Ok(())
    }

    #[cold]
    fn audit(&self) -> gimli::Result<()> {
        let mut account = self.account();
        if account.refusal.is_none() {
            let is_too_deep = stack_position() < self.lowest_stack.load(Relaxed);
            account.refusal =
                if is_too_deep { Some(anyhow!("it is nested too deeply")) } else { account.update().err() };
        }
        let is_refused = account.refusal.is_some();
        self.bytes_to_audit.store(if is_refused { 0 } else { BYTES_BETWEEN_AUDITS }, Relaxed);
        if is_refused { Err(gimli::Error::TooManyIterations) } else { Ok(()) }
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().expect("no thread panics with the lock")
    }
}

impl Account {
    fn update(&mut self) -> Result<()> {
        let usage = getrusage(UsageWho::RUSAGE_THREAD)?;
        let now = Usage {
            thread_time: Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64),
            peak_resident_bytes: usage.max_rss() as u64 * 1024,
        };
        let previous = self.previous.replace(now).unwrap_or(now);
        self.cpu_time += now.thread_time.saturating_sub(previous.thread_time);
        ensure!(self.cpu_time <= MAX_CPU_TIME, "reading it takes more than {MAX_CPU_TIME:?}");
        self.memory.grow(now.peak_resident_bytes.saturating_sub(previous.peak_resident_bytes))
    }
}

#[inline(always)]
fn stack_position() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_reading_is_refused_once_the_time_is_spent() {
        let meter = Meter::default();
        meter.account().cpu_time = MAX_CPU_TIME - Duration::from_millis(5);
        let refusal = meter.run(|| while meter.read(1).is_ok() {}).unwrap_err();
        assert_eq!(refusal.to_string(), "reading it takes more than 30s");
    }

    #[test]
    fn a_rise_of_the_peak_is_claimed() {
        let mut account = Account::default();
        account.update().unwrap();
        account.previous.as_mut().unwrap().peak_resident_bytes = 0;
        account.update().unwrap();
        assert!(account.memory.bytes() > 1 << 20);
    }
}
