//! The phases that changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Change;
use crate::metric::{Metric, Metrics};
use crate::profile::{Report, phase};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PhaseChange<'a> {
    pub name: &'a str,
    /// The metrics of its run with the most growth. Null if it did not run.
    pub before: Option<&'a Metrics>,
    pub after: Option<&'a Metrics>,
}

impl PhaseChange<'_> {
    /// A phase that did not run counts as 0.
    pub fn growth(&self) -> Change {
        let [before, after] = [self.before, self.after].map(|it| it.and_then(|it| it[&Metric::GrowthFootprint].value));
        Change { before: before.unwrap_or(0), after: after.unwrap_or(0) }
    }
}

/// They are matched by name. The largest change of growth comes first.
pub fn phases<'a>(before: &'a Report, after: &'a Report) -> Vec<PhaseChange<'a>> {
    let mut matched = BTreeMap::<&str, [Option<&Metrics>; 2]>::new();
    for (side, report) in [before, after].into_iter().enumerate().filter(|(_, report)| report.focus.is_none()) {
        for (name, runs) in phase::by_name(&report.phases) {
            matched.entry(name).or_default()[side] = Some(&phase::largest(&runs, Metric::GrowthFootprint).metrics);
        }
    }
    let values = |metrics: Option<&Metrics>| metrics.map(|all| Metric::OF_PHASES.map(|metric| all[&metric].value));
    let changed = matched.into_iter().filter(|&(_, [before, after])| values(before) != values(after));
    let mut changes = Vec::from_iter(changed.map(|(name, [before, after])| PhaseChange { name, before, after }));
    changes.sort_by_key(|phase| Reverse(phase.growth().distance()));
    changes
}
