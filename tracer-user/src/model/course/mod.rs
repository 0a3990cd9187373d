//! The footprint's sites over time: throughout the run, and in each phase.

mod phase;
mod phases;
mod scope;
mod step;
mod stretches;
mod summit;

pub use self::phase::Outcome;
use self::phases::Phases;
pub use self::phases::{Marker, Record};
pub use self::step::Step;
use self::stretches::Stretches;
pub use self::summit::Picture;
use super::memory::Memory;

#[derive(Default)]
pub struct Course {
    pub stretches: Stretches,
    pub phases: Phases,
}

impl Course {
    /// The event's time has come, and nothing else of it.
    #[inline]
    pub fn before(&mut self, step: Step, memory: &mut Memory) {
        self.stretches.before(step, memory);
    }

    #[inline]
    pub fn after(&mut self, step: Step, memory: &mut Memory) {
        self.stretches.after(memory);
        if self.phases.has_open() {
            self.phases.follow(step, memory);
        }
    }

    /// The present is taken to have been there from the start.
    pub fn forget_past(&mut self, memory: &mut Memory) {
        *self = Self::default();
        memory.books.sites.keep_journal(false);
        self.stretches.begin_next(memory);
    }
}
