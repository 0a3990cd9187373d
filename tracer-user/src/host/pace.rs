//! Keeping a recurring piece of work to a small part of the time.

use std::time::{Duration, Instant};

pub struct Pace {
    /// The work takes at most one part in this many.
    share: u32,
    last_start: Option<Instant>,
    pause: Duration,
    last_cost: Duration,
}

impl Pace {
    pub const fn one_part_in(share: u32) -> Self {
        Self { share, last_start: None, pause: Duration::ZERO, last_cost: Duration::ZERO }
    }

    pub fn allows(&self) -> bool {
        self.allows_every(Duration::ZERO)
    }

    pub fn allows_every(&self, period: Duration) -> bool {
        self.last_start.is_none_or(|start| start.elapsed() >= self.pause.max(period))
    }

    /// The work is done. One slow turn is forgiven, such as the first that names a library.
    pub fn spent(&mut self, started: Instant) {
        let cost = started.elapsed();
        (self.last_start, self.pause) = (Some(started), cost.min(self.last_cost) * self.share);
        self.last_cost = cost;
    }
}
