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
/// Of the last 8 looks. A server and its clients take turns, and even an idle machine is crowded for a moment.
const CROWDED_LOOKS: u32 = 3;
/// A pause has a look this often, and ends with the crowd.
const NAP: Duration = Duration::from_millis(8);
const NOTABLE_DELAY: Duration = Duration::from_secs(1);

/// It counts the work of the thread that uses it, from that thread's start.
pub struct Courtesy {
    cpus: u32,
    since: Cell<Instant>,
    settled_ns: Cell<u64>,
    /// A bit for each, which is set if more threads wanted to run than there are CPUs.
    looks: Cell<u8>,
    delay: Cell<Duration>,
    on_delay: Cell<Option<fn()>>,
}

impl Courtesy {
    /// `on_delay` is called once, when the pauses have become notable.
    pub fn new(on_delay: fn()) -> Self {
        Self {
            cpus: super::online_cpus(),
            since: Instant::now().into(),
            settled_ns: Cell::default(),
            looks: Cell::default(),
            delay: Cell::default(),
            on_delay: Some(on_delay).into(),
        }
    }

    /// To be called often, with no lock held.
    pub fn make_way(&self) {
        if self.since.get().elapsed() < SLICE {
            return;
        }
        let now_ns = work_ns();
        let work = Duration::from_nanos(now_ns - self.settled_ns.replace(now_ns)).min(LONGEST_STEP);
        let mut owed = work.mul_f64((1.0 / (SHARE * f64::from(self.cpus)) - 1.0).max(0.0));
        while !owed.is_zero() && self.is_crowded() {
            self.pause(owed.min(NAP));
            owed = owed.saturating_sub(NAP);
        }
        self.since.set(Instant::now());
    }

    fn is_crowded(&self) -> bool {
        let is_now = LoadAverage::current().is_ok_and(|load| load.cur > self.cpus);
        self.looks.update(|looks| looks << 1 | u8::from(is_now));
        self.looks.get().count_ones() >= CROWDED_LOOKS
    }

    fn pause(&self, time: Duration) {
        self.delay.update(|delay| delay + time);
        if self.delay.get() >= NOTABLE_DELAY {
            self.on_delay.take().inspect(|tell| tell());
        }
        std::thread::sleep(time);
    }
}
