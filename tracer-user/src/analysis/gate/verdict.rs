//! Whether a run is within all of its limits.
//!
//! A [`Verdict`] is also the JSON that `--verdict` writes, so its fields are only ever added to.

use serde::Serialize;

use super::baseline::is_far_below;
use super::check::{Check, Finding};
use super::phases::{self, Run};
use super::{Baseline, Budget, Declaring, Suppression, reading};
use crate::metric::{Metric, Quality, count, size};
use crate::profile::{Exit, Findings, Report};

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
    pub fn of(budget: &Budget, baseline: Option<&Baseline>, runs: &[Findings]) -> Self {
        let indexed = Vec::from_iter(runs.iter().copied().map(Run::of));
        let names = phases::names(&indexed);
        let mut fixed = Vec::from_iter(budget.limits.iter().flat_map(|rule| phases::expand(rule, &names)));
        let declared = phases::declared(&indexed);
        let may_have_missed = |run: &Findings| {
            run.report.phases_left_out > 0 || run.report.metrics[&Metric::PeakFootprint].quality >= Quality::Incomplete
        };
        if budget.declared == Declaring::Needed
            && declared.is_empty()
            && (names.is_empty() || runs.iter().any(may_have_missed))
        {
            fixed.push(phases::missing(Metric::GrowthFootprint));
        }
        fixed.extend(declared);
        let own = fixed.into_iter().map(|limit| Check::of(limit, &budget.suppressions, None, &indexed));
        // What is known to leak is in the baseline's figure too, so nothing is suppressed on either side.
        let compared = baseline.into_iter().flat_map(|baseline| baseline.limits(&names));
        let compared = compared.map(|(limit, before)| Check::of(limit, &[], baseline.zip(before), &indexed));
        let checks: Vec<_> = own.chain(compared).collect();
        let failed = runs.iter().find(|run| Self::has_failed(run.report.exit));
        let outcome = match failed {
            _ if checks.iter().any(|check| check.finding == Finding::Over) => Outcome::Over,
            Some(_) => Outcome::CommandFailed,
            None if checks.iter().all(|check| check.finding.passes()) => Outcome::Passed,
            None => Outcome::Unverified,
        };
        let report = failed.unwrap_or(&runs[0]).report;
        let mut warnings = baseline.map_or(Vec::new(), |baseline| baseline.warnings(report, &names));
        warnings.extend(stale_figures(&checks));
        warnings.extend(blind_limits(&checks, report));
        warnings.extend(match (names.is_empty(), checks.is_empty()) {
            (true, _) if budget.declared != Declaring::Unlikely => Some(
                "No phase was marked, so no test has a limit of its own. For pytest, install pytest-tracer beside it."
                    .into(),
            ),
            (false, true) => Some("No phase has declared a limit, so nothing was checked.".into()),
            _ => None,
        });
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

fn stale_figures(checks: &[Check]) -> Option<String> {
    let figures = checks.iter().filter(|check| check.finding.passes());
    let figures = figures.filter_map(|check| Some((&check.limit, check.measured.value?, check.baseline?)));
    let mut stale = figures.filter(|&(limit, value, before)| is_far_below(limit, value, before));
    let (limit, value, before) = stale.next()?;
    let [value, before] = [value, before].map(|figure| limit.metric.unit().format(figure));
    let more = Some(stale.count() as u64).filter(|&more| more > 0).map(|more| format!(", like {} more", count(more)));
    Some(format!(
        "The baseline is far too high, and would hide a large rise: {} has fallen from {before} to {value}{}. Write it again \
         with --update-baseline.",
        limit.title(),
        more.unwrap_or_default()
    ))
}

/// Limits on the heap alone say little of a job whose memory is mostly elsewhere.
fn blind_limits(checks: &[Check], report: &Report) -> Option<String> {
    const NOTABLE_BYTES: u64 = 16 << 20;
    let has = |wanted: fn(Metric) -> bool| checks.iter().any(|check| wanted(check.limit.metric));
    let is_blind = has(|metric| metric == Metric::PeakHeap)
        && !has(|metric| metric.is_footprint() || metric.is_resident() || metric == Metric::SuggestedLimit);
    let (heap, footprint) = (report.value(Metric::PeakHeap)?, report.value(Metric::PeakFootprint)?);
    (is_blind && footprint.saturating_sub(heap) >= heap.max(NOTABLE_BYTES)).then(|| {
        format!(
            "peak_heap is only {} of the job's {}. It misses what is not from malloc, such as mappings, a runtime's own pools \
             and shared memory, and what an allocator keeps. Put a limit on peak_footprint too.",
            size(heap),
            size(footprint)
        )
    })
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
