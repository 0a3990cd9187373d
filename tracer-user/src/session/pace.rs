//! Keeping a recurring piece of work to a small part of the time.

use std::time::{Duration, Instant};

/// The work takes at most one part in this many.
const SHARE: u32 = 20;

#[derive(Default)]
pub struct Pace {
    next: Option<Instant>,
    last_cost: Duration,
}

impl Pace {
    pub fn allows(&self) -> bool {
        self.next.is_none_or(|next| next <= Instant::now())
    }

    /// The work is done. One slow turn is forgiven, since the first sight of a library loads its names.
    pub fn spent(&mut self, started: Instant) {
        let cost = started.elapsed();
        self.next = Some(started + cost.min(self.last_cost) * SHARE);
        self.last_cost = cost;
    }
}
