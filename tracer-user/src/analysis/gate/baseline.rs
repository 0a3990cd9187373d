//! An earlier run, as a source of limits.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::brief::{Brief, Conditions};
use super::phases::{self, Run};
use super::{Comparison, Limit, Subject};
use crate::metric::{Quality, Unit, count, size};
use crate::profile::{Backend, Blame, Findings, Mode, Report};

pub struct Baseline<'a> {
    pub brief: Brief,
    /// Unless the file is in the short form.
    pub(super) run: Option<Run<'a>>,
    comparisons: &'a [Comparison],
}

impl<'a> Baseline<'a> {
    pub fn of_run(run: Findings<'a>, comparisons: &'a [Comparison]) -> Self {
        let brief = Brief::of(run.report, comparisons.iter().map(|it| it.metric));
        Self { brief, run: Some(Run::of(run)), comparisons }
    }

    pub fn of_brief(brief: Brief, comparisons: &'a [Comparison]) -> Self {
        Self { brief, run: None, comparisons }
    }

    /// A figure that is only a lower bound would fail runs that have not grown.
    pub fn check(&self) -> Result<()> {
        let mut metrics = self.comparisons.iter().map(|it| it.metric).filter(|metric| !metric.is_only_of_phases());
        let Some(report) = self.run.as_ref().map(|run| run.found.report) else {
            return metrics
                .find(|it| !self.brief.metrics.contains_key(it))
                .map_or(Ok(()), |it| bail!("it has no {it}"));
        };
        let succeeded = report.exit.code == Some(0) && !report.exit.oom_killed;
        ensure!(succeeded || report.settings.mode == Mode::Attach, "its command failed, or had not ended");
        for metric in metrics {
            let measured = &report.metrics[&metric];
            let (quality, reason) = (measured.quality, measured.reason.as_deref().unwrap_or_default());
            ensure!(quality < Quality::Incomplete, "its {metric} is {} ({reason})", quality.name());
        }
        Ok(())
    }

    /// Each with the baseline's figure. `names` are those of the phases that have run now.
    pub(super) fn limits(&self, names: &[&str]) -> Vec<(Limit, Option<u64>)> {
        let mut limits = Vec::new();
        for comparison @ &Comparison { metric, is_default, .. } in self.comparisons {
            if let Some(&before) = self.brief.metrics.get(&metric).filter(|_| !metric.is_only_of_phases()) {
                limits.push((Limit::new(Subject::Tree, metric, comparison.limit_above(before)), Some(before)));
                continue;
            }
            let (known, others) = (self.brief.phases.get(&metric).filter(|it| !it.is_empty()), limits.len());
            for (name, &before) in names.iter().filter_map(|&name| Some((name, known?.get(name)?))) {
                limits.push((phases::named(name, false, metric, comparison.limit_above(before)), Some(before)));
            }
            if limits.len() == others && (known.is_some() || !is_default) {
                limits.push((phases::missing(metric), None));
            }
        }
        limits
    }

    /// What makes a run hard to compare with it.
    pub(super) fn warnings(&self, now: &Report, names: &[&str]) -> Vec<String> {
        let (then, now) = (&self.brief, Brief::of(now, [].into_iter()));
        let command = match (then.program == now.program, then.digest == now.digest) {
            (true, true) => None,
            (true, false) => Some(format!("{} with other arguments", then.program)),
            (false, _) => Some(then.program.clone()),
        };
        let command =
            command.map(|it| format!("The baseline is of another command, {it}; check that it is the right file."));
        let pairs = described(&then.conditions).into_iter().zip(described(&now.conditions));
        let conditions = pairs.filter(|((_, then), (_, now))| then != now).map(|((what, then), (_, now))| {
            format!("The baseline's {what} was {then}, and this run's is {now}, so the two may be hard to compare.")
        });
        command.into_iter().chain(conditions).chain(self.strangers(names)).collect()
    }

    /// About the phases that only one side has.
    fn strangers(&self, names: &[&str]) -> Vec<String> {
        if !self.comparisons.iter().any(|it| it.metric.is_only_of_phases()) {
            return Vec::new();
        }
        let known = BTreeSet::from_iter(self.brief.phases.values().flat_map(|it| it.keys()).map(String::as_str));
        let ran = BTreeSet::from_iter(names.iter().copied());
        let sides = [
            (&ran - &known, "Not in the baseline, and so not compared"),
            (&known - &ran, "In the baseline, but not run"),
        ];
        let line = |(names, what): (BTreeSet<&str>, &str)| {
            let more =
                if names.len() > 1 { format!(" and {} more", count(names.len() as u64 - 1)) } else { String::new() };
            Some(format!("{what}: phase {}{more}.", names.first()?))
        };
        sides.into_iter().filter_map(line).collect()
    }
}

/// Whether a figure has fallen so far that its baseline would hide a large rise.
pub fn is_far_below(limit: &Limit, value: u64, before: u64) -> bool {
    let least = match limit.metric.unit() {
        Unit::Bytes if limit.subject.is_phase() => 8 << 20,
        Unit::Bytes => 1 << 20,
        Unit::Count => 100,
        Unit::Nanoseconds => 1_000_000_000,
    };
    before.saturating_sub(value) >= (before / 5).max(least)
}

fn described(
    Conditions { backend, architecture, kernel, page_size_bytes, cpus, settings }: &Conditions,
) -> [(&'static str, String); 10] {
    let either = |is_first: bool, first: &str, second: &str| if is_first { first } else { second }.to_owned();
    [
        ("backend", either(*backend == Backend::Ebpf, "ebpf", "ptrace")),
        ("processor", architecture.clone()),
        ("kernel", kernel.clone()),
        ("page size", size(*page_size_bytes)),
        ("number of CPUs", cpus.to_string()),
        ("mode", either(settings.mode == Mode::Run, "run", "attach")),
        ("heap tracing", either(settings.heap, "on", "off")),
        ("blame", either(settings.blame == Blame::Allocation, "allocation", "touch")),
        ("address randomisation", either(settings.fixed_addresses, "off", "on")),
        ("memory limit", settings.memory_limit_bytes.map_or("none".to_owned(), size)),
    ]
}
