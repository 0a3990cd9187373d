//! How far the counters in `/proc/PID/status` can be behind.
//!
//! Before Linux 6.2 each thread passes its faults on in batches. Later each CPU does, and `/proc` adds the CPUs' own counts
//! only from 6.16 on, or where that was backported.

use std::ptr;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::arch::page_size;
use crate::host::kernel;

const THREAD_BATCH_PAGES: u64 = 64;
const LEAST_CPU_BATCH_PAGES: u64 = 32;
/// Another thread of tracer's can spoil a trial.
const TRIALS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lag {
    None,
    ByThread,
    ByCpu { cpus: u64 },
}

impl Lag {
    /// `own_anon` reads tracer's own counter.
    pub fn find(own_anon: impl Fn() -> Option<u64>) -> Self {
        if (0..TRIALS).any(|_| rise_for_one_page(&own_anon) == Some(page_size())) {
            Self::None
        } else if kernel::is_before(6, 2) {
            Self::ByThread
        } else {
            Self::ByCpu { cpus: crate::host::online_cpus().into() }
        }
    }

    /// For one counter of a process with this many threads. A thread leaves a count on each CPU that it has run on.
    pub fn most_bytes(self, threads: u64) -> u64 {
        page_size()
            * match self {
                Self::None => 0,
                Self::ByThread => threads * THREAD_BATCH_PAGES,
                Self::ByCpu { cpus } => cpus * LEAST_CPU_BATCH_PAGES.max(2 * cpus),
            }
    }
}

fn rise_for_one_page(own_anon: impl Fn() -> Option<u64>) -> Option<u64> {
    let (before, flags) = (own_anon()?, MapFlags::PRIVATE | MapFlags::POPULATE);
    // SAFETY: the page is a new one, which nothing else uses.
    unsafe {
        let page =
            mmap_anonymous(ptr::null_mut(), page_size() as usize, ProtFlags::READ | ProtFlags::WRITE, flags).ok()?;
        let after = own_anon();
        munmap(page, page_size() as usize).ok()?;
        after?.checked_sub(before)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_a_counter_that_shows_a_single_page_is_exact() {
        let with_steps_of = |pages: u64| {
            let counter = Cell::new(0);
            Lag::find(|| Some(counter.replace(counter.get() + pages * page_size())))
        };
        assert_eq!([0, 1, 32].map(|pages| with_steps_of(pages) == Lag::None), [false, true, false]);
        assert_eq!([2, 64].map(|cpus| Lag::ByCpu { cpus }.most_bytes(1) / page_size()), [64, 8192]);
    }
}
