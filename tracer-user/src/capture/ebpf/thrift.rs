//! Stepping down to cheaper probes whenever they have passed their budget: from the whole heap to large requests, and
//! from those to none.

use anyhow::Result;

use super::Ebpf;
use super::probes::budget::Probes;
use super::probes::prober::Stage;
use crate::event::{Event, ProcessEvent, Sink};
use crate::host::priority::spawn_background;
use crate::profile::Mode;

impl Ebpf {
    pub(super) fn keep_budget(&mut self, sink: &mut impl Sink) -> Result<()> {
        let Some(mut budget) = self.budget.take_if(|budget| budget.allowance.is_due()) else { return Ok(()) };
        let pids = self.kernel.lock().probed_pids();
        if !budget.is_passed(&mut self.meter, &pids)? {
            // A probe in a page that still has others would copy it unseen, where a fork shares it.
            if budget.probes == Probes::LargeRequests && self.kernel.lock().stage == Stage::Gone {
                self.tracker.probe_large_requests();
            }
            self.budget = Some(budget);
        } else if budget.probes == Probes::Heap {
            self.drop_heap_probes(budget.allowance.share, sink)?;
            self.budget = Some(budget.for_large_requests(&mut self.meter)?);
        } else {
            log::debug!("the probes on large requests cost too much as well");
            self.kernel.lock().release_all();
        }
        Ok(())
    }

    fn drop_heap_probes(&mut self, share: f64, sink: &mut impl Sink) -> Result<()> {
        self.probe_cost_ns = self.meter.least_cost_ns(0.0)?;
        let wait = {
            let mut kernel = self.kernel.lock();
            kernel.programs.errands.end_heap()?;
            kernel.release_all();
            kernel.keeper.closing()
        };
        self.tracker.heap = false;
        sink.accept(0, Event::Process(ProcessEvent::ProbesRemoved { keeps_blame: self.blames_blocks }));
        // A command's own output is not to be interrupted, and its summary comes soon enough.
        if self.mode == Mode::Attach {
            let percent = (share * 1e4).round() / 1e2;
            log::warn!(
                "the heap probes took more than {percent}% of the target's time and were removed; --heap keeps them"
            );
        }
        let note_gone = self.kernel.note_gone();
        spawn_background("closing", move || {
            wait();
            note_gone();
            log::debug!("every probe is gone");
        })?;
        Ok(())
    }
}
