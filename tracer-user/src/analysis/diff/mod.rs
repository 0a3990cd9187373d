//! What changed between two runs. Sites and processes are matched by name, so a rebuild alone changes nothing.

mod lines;
mod merged;
mod names;
mod phases;
mod processes;
mod sites;
mod whole;

use serde::Serialize;

pub use merged::Merged;
pub use names::stable_name;
use names::{Programs, split_source};
pub use phases::{PhaseChange, phases};
pub use processes::{ProcessChange, processes};
pub use sites::{Grouping, SiteChange, listed_sites, sites};
pub use whole::Diff;

use crate::metric::{Measurement, Metric};
use crate::profile::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

impl Change {
    /// Negative if it shrank.
    pub fn growth(self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }

    /// By how much it changed, in either direction.
    pub fn distance(self) -> u64 {
        self.after.abs_diff(self.before)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MetricChange {
    pub metric: Metric,
    pub before: Measurement,
    pub after: Measurement,
}

impl MetricChange {
    /// `None` unless both runs measured it.
    pub fn change(&self) -> Option<Change> {
        Some(Change { before: self.before.value?, after: self.after.value? })
    }
}

/// Every metric, changed or not.
fn metrics(before: &Report, after: &Report) -> Vec<MetricChange> {
    let pair = |(&metric, before): (&Metric, &Measurement)| {
        Some(MetricChange { metric, before: before.clone(), after: after.metrics.get(&metric)?.clone() })
    };
    before.metrics.iter().filter_map(pair).collect()
}

/// The kinds of memory in a footprint that changed, largest change first.
pub fn kinds(before: &Report, after: &Report, metric: Metric) -> Vec<(&'static str, Change)> {
    let pairs = before.footprint_parts(metric).into_iter().zip(after.footprint_parts(metric));
    let mut kinds: Vec<_> = pairs.map(|((name, before), (_, after))| (name, Change { before, after })).collect();
    kinds.retain(|(_, change)| change.distance() > 0);
    kinds.sort_by_key(|(_, change)| std::cmp::Reverse(change.distance()));
    kinds
}
