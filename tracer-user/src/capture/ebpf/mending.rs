//! Reading again what lost events have spoiled, so that a loss early in a long trace does not cost all the rest.

use std::time::{Duration, Instant};

use super::Ebpf;
use crate::event::{Doubt, Event, Loss, Sink};
use crate::host::clock::now_ns;
use crate::host::{rights, snapshot};

/// A loss that no later record has marked is found within this time.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

impl Ebpf {
    /// Labels what the kernel may have skipped.
    pub(super) fn bear_skips(&mut self, sink: &mut impl Sink) {
        let losses = self.skips.take();
        if !losses.is_empty() {
            self.catch_up(sink);
            let is_urgent = losses.contains(&Loss::Levels) || losses.contains(&Loss::Processes);
            losses.into_iter().for_each(|loss| self.tracker.losses.note_skip(loss, sink));
            if is_urgent {
                self.mend(sink);
            }
        }
    }

    /// To be called while the ring is empty. Under a flood the readings would be lost too.
    pub(super) fn mend_if_due(&mut self, sink: &mut impl Sink) {
        if self.mending.allows_every(if self.tracker.losses.is_whole() { CHECK_PERIOD } else { Duration::ZERO }) {
            let started = Instant::now();
            self.mend(sink);
            self.mending.spent(started);
        }
    }

    /// Reads the levels again, and the mappings if they have been forgotten, and finds the processes that were missed.
    pub(super) fn mend(&mut self, sink: &mut impl Sink) {
        // Another pid namespace's `/proc` would describe other processes.
        if !rights::has_own_proc() {
            return self.tracker.losses.check(sink);
        }
        let mut losses = self.tracker.losses.take(sink);
        if losses.is_empty() {
            return;
        }
        if losses.contains(&Loss::Processes) {
            let (is_right, meanwhile) = (self.call_roll(sink), self.tracker.losses.take(sink));
            losses.extend(&meanwhile);
            if !is_right || meanwhile.contains(&Loss::Processes) {
                return self.tracker.losses.put_back(losses);
            }
        }
        if losses.iter().any(|&loss| loss != Loss::Heap) {
            let (found_before, mut pids) = (self.tracker.found.count, Vec::from_iter(self.tracker.live_pids()));
            if losses.contains(&Loss::Processes) {
                pids.extend(snapshot::descendants(&pids).unwrap_or_default().into_iter().map(|(pid, _)| pid));
            }
            if losses.contains(&Loss::Mappings) || losses.contains(&Loss::Processes) {
                self.ring.spool_during(|| self.tracker.describe_all(sink));
            }
            if let Err(error) = self.kernel.lock().programs.recover(&pids) {
                self.tracker.losses.put_back(losses);
                return log::debug!("{error:#}");
            }
            self.catch_up(sink);
            sink.accept(0, Doubt::ReadAgain.for_all());
            // Files that the known processes merely have mapped or open are not theirs.
            self.settle(self.tracker.found.count > found_before, sink);
        }
        self.tracker.losses.check(sink);
        if self.tracker.losses.is_whole() {
            log::debug!("what the loss of {losses:?} had spoiled has been read again");
            sink.accept(now_ns(), Event::Mended);
        }
    }

    /// Returns whether the table of processes is right afterwards.
    fn call_roll(&mut self, sink: &mut impl Sink) -> bool {
        self.tracker.begin_roll_call();
        let called = self.kernel.lock().programs.adopt(&[]);
        self.catch_up(sink);
        self.tracker.end_roll_call(sink) && called.is_ok()
    }
}
