//! What held the footprint at other moments than its peak and its end.

use serde::{Deserialize, Serialize};

use super::{Blame, Composition};

/// The index of a site, and its bytes by allocation and by touch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part(pub u32, pub u64, pub u64);

impl Part {
    pub fn site(self) -> usize {
        self.0 as usize
    }

    pub fn bytes(self, blame: Blame) -> u64 {
        if blame == Blame::Allocation { self.1 } else { self.2 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub at_ns: u64,
    /// Each page counted once.
    pub totals: Composition,
    /// The largest. Under either blame they add up to no more than the footprint.
    pub sites: Vec<Part>,
}

/// A stretch of the run, which lasts until the next one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub start_ns: u64,
    /// At the highest footprint in it.
    pub highest: Snapshot,
    /// What `peak_anon` counts, at that moment.
    pub summed_anon_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseStacks {
    pub at_peak: Snapshot,
    /// What sites had gained at that moment.
    pub grown: Vec<Part>,
    /// And at its end.
    pub retained: Vec<Part>,
}

/// The sites over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Course {
    pub stretches: Vec<Stretch>,
    /// One for each of the report's phases.
    pub phases: Vec<PhaseStacks>,
}

impl Course {
    pub fn lists(&mut self) -> impl Iterator<Item = &mut Vec<Part>> {
        let of_phases = self.phases.iter_mut().flat_map(|it| [&mut it.at_peak.sites, &mut it.grown, &mut it.retained]);
        self.stretches.iter_mut().map(|stretch| &mut stretch.highest.sites).chain(of_phases)
    }
}
