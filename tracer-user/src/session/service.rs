//! What `attach` follows beside the backend's events: its target's cgroup, and the starts in it.

use std::time::{Duration, Instant};

use crate::event::CgroupReading;
use crate::host::cgroup::meter::Meter;
use crate::host::pace::Pace;
use crate::host::target::Target;
use crate::profile::Start;

const READING_PERIOD: Duration = Duration::from_millis(100);
const PACE: Pace = Pace::one_part_in(100);

pub struct Service<'a> {
    target: &'a Target,
    meter: Option<Meter>,
    pace: Pace,
    /// How many starts there have been and whether the latest is running, as last said.
    announced: Option<(u64, bool)>,
}

impl<'a> Service<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, meter: target.meter(), pace: PACE, announced: None }
    }

    pub fn is_followed(&self) -> bool {
        self.target.is_followed()
    }

    pub fn is_reading_due(&self) -> bool {
        self.pace.allows_every(READING_PERIOD)
    }

    pub fn read(&mut self) -> Option<CgroupReading> {
        let started = Instant::now();
        let reading = self.meter.as_mut()?.read();
        self.pace.spent(started);
        reading
    }

    /// Says what has changed, given the latest start.
    pub fn note_start(&mut self, latest: Option<&Start>) {
        let (count, running) = (latest.map_or(0, |start| start.number), latest.filter(|start| start.end_ns.is_none()));
        let state = Some((count, running.is_some()));
        if !self.is_followed() || self.announced == state {
            return;
        }
        match (std::mem::replace(&mut self.announced, state), running) {
            (None, Some(_)) => {}
            (Some(_), Some(start)) => {
                log::info!("start {count} has begun, with pid {}", start.pid);
                // Where the memory controller has a hierarchy of its own, each start can be elsewhere in it.
                let is_new = |new: &Meter| self.meter.as_ref().is_none_or(|old| old.folder() != new.folder());
                self.meter = self.target.meter().filter(is_new).or(self.meter.take());
                self.pace = PACE;
            }
            _ if count == 0
                && matches!(self.target, Target::Cgroup(members) if members.path().is_none_or(|it| !it.exists())) =>
            {
                log::info!("there is no such cgroup yet; waiting for it to be made");
            }
            _ if count == 0 => log::info!("nothing runs in the cgroup; waiting for its first start"),
            _ => log::info!("start {count} has ended; waiting for the next"),
        }
    }
}
