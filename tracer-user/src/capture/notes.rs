//! Events from threads other than the collector.

use tokio::sync::mpsc::UnboundedSender;

use crate::event::{Doubt, Event};
use crate::host::clock::now_ns;

/// Carries events from other threads to the collector, which applies them after what the kernel has queued.
#[derive(Clone)]
pub struct Notes(pub UnboundedSender<(u64, Event)>);

impl Notes {
    pub fn send(&self, time_ns: u64, event: Event) {
        // Once the trace is over, nobody listens.
        let _ = self.0.send((time_ns, event));
    }

    pub fn doubt(&self, pid: u32, doubt: Doubt) {
        self.send(now_ns(), doubt.for_process(pid));
    }
}
