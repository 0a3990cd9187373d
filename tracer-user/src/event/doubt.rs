//! What a backend could not see.

use std::sync::Arc;

use super::Event;
use crate::metric::{Metric, Quality};

/// A family of metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Heap,
    /// The kernel's counters, and the footprint that is made of them.
    Resident,
    Footprint,
    Virtual,
    Everything,
}

impl Scope {
    pub fn covers(self, metric: Metric) -> bool {
        let footprint = matches!(metric, Metric::PeakFootprint | Metric::EndFootprint | Metric::SuggestedLimit);
        match self {
            Self::Heap => metric.is_heap(),
            Self::Resident => metric.is_resident() || footprint,
            Self::Footprint => footprint,
            Self::Virtual => metric.is_virtual(),
            Self::Everything => metric != Metric::WallTime,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub scope: Scope,
    pub quality: Quality,
    pub reason: Arc<str>,
    pub error_bound: Option<u64>,
}

impl Doubt {
    pub fn new(scope: Scope, quality: Quality, reason: impl Into<Arc<str>>) -> Self {
        Self { scope, quality, reason: reason.into(), error_bound: None }
    }

    pub fn for_all(self) -> Event {
        Event::Doubt { pid: None, doubt: self }
    }

    pub fn for_process(self, pid: u32) -> Event {
        Event::Doubt { pid: Some(pid), doubt: self }
    }
}

/// A kind of event that can go missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Heap,
    Levels,
    Mappings,
    Processes,
}

impl Loss {
    pub fn scope(self) -> Scope {
        match self {
            Self::Heap => Scope::Heap,
            Self::Levels => Scope::Resident,
            Self::Mappings => Scope::Virtual,
            Self::Processes => Scope::Everything,
        }
    }
}
