//! Limits on phases: one for each name that a rule matches, and those that the program has declared.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::reading::{self, Reading};
use super::{Limit, Subject};
use crate::analysis::Pattern;
use crate::metric::{Measurement, Metric, Quality, count};
use crate::profile::{Findings, Phase, Report, TopSite, phase};

/// What no code holds is no site's leak.
const NOBODYS: [&str; 2] = ["[allocator slack]", "[page tables]"];

/// A run, with its phases by name.
pub struct Run<'a> {
    pub found: Findings<'a>,
    phases: FxHashMap<&'a str, Vec<&'a Phase>>,
}

impl<'a> Run<'a> {
    pub fn of(found: Findings<'a>) -> Self {
        Self { found, phases: phase::by_name(&found.report.phases).into_iter().collect() }
    }

    /// The run of the limit's phase that has the most.
    pub fn largest(&self, limit: &Limit) -> Option<&'a Phase> {
        let Subject::Phase { name, per_site } = &limit.subject else { return None };
        let runs = self.phases.get(name.text())?;
        runs.iter().rev().copied().max_by_key(|phase| figure(phase, limit, *per_site).value)
    }

    pub fn read(&self, limit: &Limit) -> Reading {
        let (Subject::Phase { name, per_site }, report) = (&limit.subject, self.found.report) else {
            unreachable!("it is a limit on a phase")
        };
        let Some(largest) = self.largest(limit) else { return unmatched(name, limit.metric, report) };
        let (runs, mut measured) = (&self.phases[name.text()], figure(largest, limit, *per_site));
        runs.iter().for_each(|other| reading::cover(&mut measured, &figure(other, limit, *per_site), limit.most));
        if report.phases_left_out > 0 {
            measured.doubt(Quality::Incomplete, &"the run has more phases than tracer keeps".into(), None);
        }
        // Its later runs can be whole, though the marks of an earlier one were lost.
        let whole = &report.metrics[&Metric::PeakFootprint];
        if let Some(reason) =
            whole.reason.as_ref().filter(|_| whole.quality == Quality::Incomplete && report.lost_events > 0)
        {
            measured.doubt(Quality::Incomplete, reason, None);
        }
        let note = (runs.len() > 1).then(|| format!("the largest of its {} runs", count(runs.len() as u64)));
        Reading { measured, matched: true, note }
    }
}

fn unmatched(name: &Pattern, metric: Metric, report: &Report) -> Reading {
    let hint = name.hint(report.phases.iter().map(|phase| &*phase.name));
    let reason =
        if report.phases.is_empty() { "no phase was marked".to_owned() } else { format!("no such phase ran{hint}") };
    match report.phases_left_out {
        0 => Reading::unmatched(metric, &report.metrics[&Metric::PeakFootprint], &reason),
        _ => Reading::unavailable(metric, "the run has more phases than tracer keeps"),
    }
}

/// The rows that count for a limit, largest first.
pub fn rows<'a>(phase: &'a Phase, limit: &Limit) -> impl Iterator<Item = &'a TopSite> + use<'a> {
    let per_site = matches!(limit.subject, Subject::Phase { per_site: true, .. });
    let is_nobodys = |site: &TopSite| site.frames.first().is_some_and(|frame| NOBODYS.contains(&frame.as_str()));
    phase.sites(limit.metric).iter().filter(move |site| !(per_site && is_nobodys(site)))
}

/// What other sites have freed makes up for nothing of a site's own figure.
fn figure(phase: &Phase, limit: &Limit, per_site: bool) -> Measurement {
    let whole = phase.metrics[&limit.metric].clone();
    match whole.value.filter(|_| per_site) {
        Some(_) if phase.top_sites.contains_key(&limit.metric) => {
            Measurement { value: Some(rows(phase, limit).next().map_or(0, |site| site.value)), ..whole }
        }
        Some(_) => Measurement::unavailable(limit.metric, "it needs stacks; leave out --no-stacks"),
        None => whole,
    }
}

/// In the order of their first starts.
pub fn names<'a>(runs: &[Run<'a>]) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    let all = runs.iter().flat_map(|run| &run.found.report.phases).map(|phase| &*phase.name);
    all.filter(|&name| seen.insert(name)).collect()
}

/// Of several runs, only those that have the phase count.
pub fn named(name: &str, per_site: bool, metric: Metric, most: u64) -> Limit {
    Limit { optional: true, ..Limit::new(Subject::Phase { name: Pattern::literal(name), per_site }, metric, most) }
}

/// A rule on phases becomes a limit for each name. One that matches none stays, and any other rule does.
pub fn expand(rule: &Limit, names: &[&str]) -> Vec<Limit> {
    let Subject::Phase { name: pattern, per_site } = &rule.subject else { return vec![rule.clone()] };
    let each = names
        .iter()
        .filter(|name| pattern.matches_phase(name))
        .map(|name| Limit { written_at: rule.written_at.clone(), ..named(name, *per_site, rule.metric, rule.most) });
    Some(Vec::from_iter(each)).filter(|limits| !limits.is_empty()).unwrap_or_else(|| vec![rule.clone()])
}

pub fn declared(runs: &[Run]) -> Vec<Limit> {
    let mut seen = BTreeSet::new();
    let phases = runs.iter().flat_map(|run| &run.found.report.phases);
    let all = phases.flat_map(|phase| phase.limits.iter().map(|limit| (&*phase.name, limit)));
    all.filter(|&pair| seen.insert(pair)).map(|(name, it)| named(name, it.per_site, it.metric, it.bytes)).collect()
}

/// A limit that fails for want of any phase to check.
pub fn missing(metric: Metric) -> Limit {
    Limit::new(Subject::phase(Pattern::literal("*")), metric, 0)
}
