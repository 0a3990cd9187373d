//! Whether a run is within its limits. Missing data never passes.
//!
//! A [`Verdict`] is also the JSON that `--verdict` writes, so its fields are only ever added to.

use serde::Serialize;

use super::reading::{self, Reading};
use super::{Baseline, Budget, Cause, Limit, Suppression, causes};
use crate::metric::{Measurement, Metric, Quality};
use crate::profile::{Exit, Findings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Within,
    /// Within, by an approximate value that has no error bound.
    ProbablyWithin,
    /// An optional rule that matches nothing.
    Skipped,
    /// Any other rule that matches nothing.
    Unmatched,
    Unverified,
    Over,
}

impl Finding {
    fn of(measured: &Measurement, most: u64) -> Self {
        match (measured.value, measured.quality, measured.error_bound) {
            (Some(value), ..) if value > most => Self::Over,
            (None, ..) | (_, Quality::Incomplete | Quality::Unavailable, _) => Self::Unverified,
            (Some(value), _, Some(bound)) if value.saturating_add(bound) > most => Self::Unverified,
            (_, Quality::Approximate, None) => Self::ProbablyWithin,
            _ => Self::Within,
        }
    }

    pub fn passes(self) -> bool {
        matches!(self, Self::Within | Self::ProbablyWithin | Self::Skipped)
    }
}

#[derive(Debug, Serialize)]
pub struct Check {
    #[serde(flatten)]
    pub limit: Limit,
    /// The baseline's value, if the limit comes from one.
    pub baseline: Option<u64>,
    pub finding: Finding,
    /// The median of the runs.
    pub measured: Measurement,
    /// The limit less the value.
    pub headroom: Option<i128>,
    /// The figure of each run, in their order.
    pub values: Vec<Option<u64>>,
    pub note: Option<String>,
    pub causes: Vec<Cause>,
}

impl Check {
    fn of(limit: Limit, suppressions: &[Suppression], baseline: Option<Findings>, runs: &[Findings]) -> Self {
        let suppressions = if limit.metric == Metric::HeapUnfreed { suppressions } else { &[] };
        let mut readings: Vec<_> = runs.iter().map(|&run| (Reading::of(&limit, suppressions, run), run)).collect();
        let values = readings.iter().map(|(reading, _)| reading.measured.value).collect();
        if limit.optional && readings.iter().any(|(reading, _)| reading.matched) {
            readings.retain(|(reading, _)| reading.matched);
        }
        readings.sort_by_key(|(reading, _)| reading.measured.value);
        let (Reading { mut measured, matched, note }, run) = readings.remove(readings.len() / 2);
        for (other, _) in &readings {
            reading::cover(&mut measured, &other.measured, limit.most);
        }
        let finding = match (matched, limit.optional) {
            (true, _) => Finding::of(&measured, limit.most),
            (false, true) => Finding::Skipped,
            (false, false) => Finding::Unmatched,
        };
        let (value, before) = (measured.value.unwrap_or(0), baseline.and_then(|run| run.report.value(limit.metric)));
        let causes = match baseline {
            _ if finding != Finding::Over => Vec::new(),
            Some(baseline) => causes::grown(limit.metric, baseline, run, value - before.unwrap_or(0)),
            None => causes::largest(&limit, suppressions, run, value),
        };
        let headroom = measured.value.map(|value| i128::from(limit.most) - i128::from(value));
        Self { limit, baseline: before, finding, measured, headroom, values, note, causes }
    }

    /// The lowest and the highest figure, where there are several.
    pub fn spread(&self) -> Option<(u64, u64)> {
        let values = || self.values.iter().flatten().copied();
        values().min().zip(values().max()).filter(|_| self.values.len() > 1)
    }
}

/// The first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Over = 1,
    CommandFailed = 3,
    Unverified = 4,
    Passed = 0,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    format: &'static str,
    version: u32,
    pub outcome: Outcome,
    /// The gate's exit status.
    pub status: i32,
    pub command: Vec<String>,
    /// Null if the command could not be started.
    pub exit: Option<Exit>,
    pub runs: usize,
    pub checks: Vec<Check>,
    pub warnings: Vec<String>,
}

impl Verdict {
    /// There is at least one run.
    pub fn of(budget: &Budget, baseline: Option<Baseline>, runs: &[Findings]) -> Self {
        let own = budget.limits.iter().map(|limit| Check::of(limit.clone(), &budget.suppressions, None, runs));
        // What is known to leak is in the baseline's figure too, so nothing is suppressed on either side.
        let compared =
            baseline.iter().flat_map(|it| it.limits().map(|limit| Check::of(limit, &[], Some(it.run), runs)));
        let checks: Vec<_> = own.chain(compared).collect();
        let failed = runs.iter().find(|run| Self::has_failed(run.report.exit));
        let outcome = match failed {
            _ if checks.iter().any(|check| check.finding == Finding::Over) => Outcome::Over,
            Some(_) => Outcome::CommandFailed,
            None if checks.iter().all(|check| check.finding.passes()) => Outcome::Passed,
            None => Outcome::Unverified,
        };
        let report = failed.unwrap_or(&runs[0]).report;
        let mut warnings = baseline.map_or(Vec::new(), |baseline| baseline.warnings(report));
        warnings.extend(idle_suppressions(budget, runs));
        let command = report.command.clone();
        Self { exit: Some(report.exit), runs: runs.len(), checks, ..Self::new(outcome, command, warnings) }
    }

    pub fn not_started(command: Vec<String>, cause: String) -> Self {
        Self::new(Outcome::CommandFailed, command, vec![cause])
    }

    fn new(outcome: Outcome, command: Vec<String>, warnings: Vec<String>) -> Self {
        let (format, status) = ("tracer-verdict", outcome as i32);
        Self { format, version: 1, outcome, status, command, exit: None, runs: 0, checks: Vec::new(), warnings }
    }

    pub fn has_failed(exit: Exit) -> bool {
        exit.oom_killed || exit.shell_status().is_some_and(|status| status != 0)
    }
}

fn idle_suppressions(budget: &Budget, runs: &[Findings]) -> Vec<String> {
    if !budget.suppressions.is_empty() && budget.limits.iter().all(|limit| limit.metric != Metric::HeapUnfreed) {
        return vec!["The suppressions do nothing: they apply only to a fixed limit on heap_unfreed.".to_owned()];
    }
    let is_idle = |suppression: &&Suppression| {
        runs.iter().all(|&run| reading::stacks(run).is_some_and(|profile| !suppression.is_used(profile)))
    };
    let idle = budget.suppressions.iter().filter(is_idle);
    idle.map(|suppression| format!("The suppression of {suppression} matches no unfreed memory.")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubtful_value_passes_only_when_its_doubt_cannot_matter() {
        let cases = [
            (100, Quality::Exact, None, Finding::Within),
            (101, Quality::Exact, None, Finding::Over),
            (101, Quality::Incomplete, None, Finding::Over),
            (101, Quality::Approximate, Some(5), Finding::Over),
            (1, Quality::Incomplete, None, Finding::Unverified),
            (1, Quality::Unavailable, None, Finding::Unverified),
            (96, Quality::Approximate, Some(5), Finding::Unverified),
            (95, Quality::Approximate, Some(5), Finding::Within),
            (95, Quality::Approximate, None, Finding::ProbablyWithin),
        ];
        for (value, quality, bound, expected) in cases {
            let mut measured = Measurement::exact(Metric::PeakAnon, value);
            measured.doubt(quality, &"reason".into(), bound);
            assert_eq!(Finding::of(&measured, 100), expected, "{measured:?}");
        }
    }
}
