//! The threads that close links, and how many of them may be at work.
//!
//! A close waits for a grace period, which many threads can share. But first it queues for the kernel's locks on the
//! probes, as does the making of a link for a process that is held. So the queue is kept short where closes are slow.

use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread::Scope;
use std::time::{Duration, Instant};

const FEWEST: usize = 4;
const AT_FIRST: usize = 16;
const MOST: usize = 128;
/// Far more than a grace period, and far less than the two minutes after which the kernel calls a thread hung.
const SLOW: Duration = Duration::from_secs(5);

struct Crew {
    at_work: usize,
    allowed: usize,
}

impl Default for Crew {
    fn default() -> Self {
        Self { at_work: 0, allowed: AT_FIRST }
    }
}

impl Crew {
    fn finish_one(&mut self, took: Duration) {
        self.at_work -= 1;
        self.allowed = if took < SLOW { self.allowed + 1 } else { self.allowed / 2 }.clamp(FEWEST, MOST);
    }
}

#[derive(Default)]
pub struct Closers {
    crew: Mutex<Crew>,
    one_done: Condvar,
}

impl Closers {
    /// Starts to close it, as soon as there is room for one more thread.
    pub fn close<'a>(&'a self, scope: &'a Scope<'a, '_>, link: OwnedFd) {
        self.wait_until(|crew| crew.at_work < crew.allowed).at_work += 1;
        let start = Instant::now();
        let close = move || {
            drop(link);
            self.finish_one(start);
        };
        // With no thread to be had, the link is closed here, as the closure is dropped.
        if std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, close).is_err() {
            self.finish_one(start);
        }
    }

    pub fn wait_for_all(&self) {
        drop(self.wait_until(|crew| crew.at_work == 0));
    }

    fn finish_one(&self, start: Instant) {
        self.crew.lock().expect("no thread panics with the lock").finish_one(start.elapsed());
        self.one_done.notify_all();
    }

    fn wait_until(&self, holds: impl Fn(&Crew) -> bool) -> MutexGuard<'_, Crew> {
        let crew = self.crew.lock().expect("no thread panics with the lock");
        self.one_done.wait_while(crew, |crew| !holds(crew)).expect("no thread panics with the lock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crew_grows_while_closes_are_quick_and_shrinks_once_they_are_slow() {
        let mut crew = Crew { at_work: 1000, ..Crew::default() };
        let mut allowed_after = |closes, took| {
            (0..closes).for_each(|_| crew.finish_one(took));
            crew.allowed
        };
        assert_eq!(allowed_after(16, Duration::from_millis(30)), 32);
        assert_eq!(allowed_after(500, Duration::from_millis(30)), 128);
        assert_eq!(allowed_after(2, Duration::from_secs(20)), 32);
        assert_eq!(allowed_after(50, Duration::from_secs(20)), 4);
    }
}
