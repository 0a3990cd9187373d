//! A window: a scope and a stretch of time, with its own peaks. The whole trace is one, and so is each program image.

mod peak;
mod timeline;
mod usage;

pub use self::peak::{AtPeak, Epoch, Peak, PerPeak, RESIDENT_PEAKS, VIRTUAL_PEAKS, scale_to};
pub use self::timeline::Timeline;
pub use self::usage::{Gauge, HeapCounts, Usage};
use crate::event::Doubt;

#[derive(Clone, Default)]
pub struct Window {
    /// From the start of the trace.
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub peaks: PerPeak<Peak>,
    /// Of the address spaces that have ended.
    pub heap_counts: HeapCounts,
    pub cpu_ns: u64,
    pub doubts: Vec<Doubt>,
}

impl Window {
    pub fn is_open_at(&self, at_ns: u64) -> bool {
        (self.start_ns..self.end_ns.unwrap_or(u64::MAX)).contains(&at_ns)
    }

    /// Each doubt is kept once, with the sum of its bounds.
    pub fn doubt(&mut self, doubt: Doubt) {
        for known in &mut self.doubts {
            match (known, &doubt) {
                (Doubt::UntracedMappings { bytes }, Doubt::UntracedMappings { bytes: more }) => return *bytes += more,
                (known, _) if *known == doubt => return,
                _ => {}
            }
        }
        self.doubts.push(doubt);
    }

    /// Adds what can be summed of another window, which peaks cannot.
    pub fn absorb(&mut self, other: &Self) {
        self.heap_counts = self.heap_counts.plus(&other.heap_counts);
        self.cpu_ns += other.cpu_ns;
        other.doubts.iter().for_each(|doubt| self.doubt(doubt.clone()));
    }
}
