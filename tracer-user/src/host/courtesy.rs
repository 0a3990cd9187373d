//! Making way for other work while every CPU is wanted.
//!
//! A low priority would not do. The kernel can preempt a thread while it holds a lock of the target's, and the target
//! would then wait for as long as that thread does.

use std::cell::Cell;
use std::time::{Duration, Instant};

use procfs::{Current, LoadAverage};

use super::clock::work_ns;

const SLICE: Duration = Duration::from_millis(2);
/// A step that cannot be divided, such as reading a program's symbols, is made up for as far as this.
const LONGEST_STEP: Duration = Duration::from_millis(20);
/// Of all CPUs together. A server loses about three times as much, since its clients wait whenever it does.
const SHARE: f64 = 0.015;
/// A server and its clients take turns, so that not every look finds them waiting.
const REMEMBERED_SLICES: u32 = 16;
const NOTABLE_DELAY: Duration = Duration::from_secs(1);

/// It counts the work of the thread that uses it, from that thread's start.
pub struct Courtesy {
    cpus: u32,
    since: Cell<Instant>,
    settled_ns: Cell<u64>,
    slow_slices: Cell<u32>,
    delay: Cell<Duration>,
    on_delay: Cell<Option<fn()>>,
}

impl Courtesy {
    /// `on_delay` is called once, when the pauses have become notable.
    pub fn new(on_delay: fn()) -> Self {
        let online = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN);
        Self {
            cpus: online.ok().flatten().unwrap_or(1) as u32,
            since: Instant::now().into(),
            settled_ns: Cell::default(),
            slow_slices: Cell::default(),
            delay: Cell::default(),
            on_delay: Some(on_delay).into(),
        }
    }

    /// To be called often, with no lock held.
    pub fn make_way(&self) {
        if self.since.get().elapsed() < SLICE {
            return;
        }
        let is_crowded = LoadAverage::current().is_ok_and(|load| load.cur > self.cpus);
        self.slow_slices.update(|left| if is_crowded { REMEMBERED_SLICES } else { left.saturating_sub(1) });
        let now_ns = work_ns();
        let work = Duration::from_nanos(now_ns - self.settled_ns.replace(now_ns)).min(LONGEST_STEP);
        if self.slow_slices.get() > 0 {
            self.pause(work.mul_f64((1.0 / (SHARE * f64::from(self.cpus)) - 1.0).max(0.0)));
        }
        self.since.set(Instant::now());
    }

    fn pause(&self, time: Duration) {
        self.delay.update(|delay| delay + time);
        if self.delay.get() >= NOTABLE_DELAY {
            self.on_delay.take().inspect(|tell| tell());
        }
        std::thread::sleep(time);
    }
}
