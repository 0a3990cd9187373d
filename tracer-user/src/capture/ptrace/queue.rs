//! Events that wait for the collector.

use crate::event::{Doubt, Event, ProcessEvent, Sink};
use crate::host::clock::now_ns;

#[derive(Default)]
pub struct Queue(pub Vec<(u64, Event)>);

impl Sink for Queue {
    fn accept(&mut self, time_ns: u64, event: Event) {
        self.0.push((time_ns, event));
    }
}

impl Queue {
    pub fn send(&mut self, event: Event) {
        self.accept(now_ns(), event);
    }

    pub fn doubt(&mut self, pid: u32, doubt: Doubt) {
        self.send(doubt.for_process(pid));
    }

    pub fn process(&mut self, event: ProcessEvent) {
        self.send(Event::Process(event));
    }
}
