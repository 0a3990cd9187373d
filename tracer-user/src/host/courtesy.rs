//! Making way for other work while every CPU is wanted.
//!
//! A low priority would not do. The kernel can preempt a thread while it holds a lock of the target's, and the target
//! would then wait for as long as that thread does.

use std::time::{Duration, Instant};

use procfs::{Current, LoadAverage};

const SLICE: Duration = Duration::from_millis(2);
/// Of all CPUs together.
const SHARE: f64 = 0.04;
/// A server and its clients take turns, so that not every look finds them waiting.
const REMEMBERED_SLICES: u32 = 16;

pub struct Courtesy {
    cpus: u32,
    since: Instant,
    slow_slices: u32,
}

impl Default for Courtesy {
    fn default() -> Self {
        let online = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN);
        Self { cpus: online.ok().flatten().unwrap_or(1) as u32, since: Instant::now(), slow_slices: 0 }
    }
}

impl Courtesy {
    /// To be called often, with no lock held.
    pub fn make_way(&mut self) {
        if self.since.elapsed() < SLICE {
            return;
        }
        let is_crowded = LoadAverage::current().is_ok_and(|load| load.cur > self.cpus);
        self.slow_slices = if is_crowded { REMEMBERED_SLICES } else { self.slow_slices.saturating_sub(1) };
        if self.slow_slices > 0 {
            std::thread::sleep(SLICE.mul_f64((1.0 / (SHARE * f64::from(self.cpus)) - 1.0).max(0.0)));
        }
        self.since = Instant::now();
    }
}
