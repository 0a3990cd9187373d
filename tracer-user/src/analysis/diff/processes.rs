//! The processes that changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::{Change, Programs};
use crate::metric::Metric;
use crate::profile::Report;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProcessChange {
    /// The label that its runs share, or else the program's name.
    pub name: String,
    /// For a peak, that of its largest run. For any other metric, the sum of its runs.
    #[serde(flatten)]
    pub change: Change,
    pub runs: Change,
}

/// The processes for which `metric` or the number of runs changed, largest change first.
///
/// Runs are matched by label. One that only one side has may hold a temporary name, so those are matched by program.
pub fn processes(before: &Report, after: &Report, metric: Metric) -> Vec<ProcessChange> {
    if before.value(metric).is_none() || after.value(metric).is_none() {
        return Vec::new();
    }
    let programs = Programs::of(before, after);
    let [old, new] = [before, after]
        .map(|report| report.processes_with_memory().map(|process| &*process.label).collect::<FxHashSet<_>>());
    let mut matched = BTreeMap::<&str, ([u64; 2], [u64; 2], Vec<&str>)>::new();
    for (side, report) in [before, after].into_iter().enumerate() {
        for process in report.processes_with_memory() {
            let (label, value) = (&*process.label, process.value(metric).unwrap_or(0));
            let key =
                if old.contains(label) && new.contains(label) { label } else { programs.later_name(process.name()) };
            let (values, runs, labels) = matched.entry(key).or_default();
            values[side] = if metric.is_peak() { values[side].max(value) } else { values[side].saturating_add(value) };
            runs[side] += 1;
            labels.push(label);
        }
    }
    let change = |[before, after]: [u64; 2]| Change { before, after };
    let mut changes: Vec<_> = (matched.into_iter())
        .map(|(key, (values, runs, labels))| ProcessChange {
            name: if labels.iter().all(|&label| label == labels[0]) { labels[0] } else { key }.to_owned(),
            change: change(values),
            runs: change(runs),
        })
        .filter(|process| process.change.distance() > 0 || process.runs.distance() > 0)
        .collect();
    changes.sort_by_key(|process| Reverse(process.change.distance()));
    changes
}
