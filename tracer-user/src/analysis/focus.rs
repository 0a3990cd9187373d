//! Narrowing a profile to one moment, which then stands in the place of its peak.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::Pattern;
use crate::metric::{Measurement, Metric, Unit, duration, size};
use crate::profile::{
    Blame, Composition, Course, Focus, Frame, FrameKind, Mode, Phase, Profile, Report, Resident, Site, Snapshot, phase,
};

const NOT_KEPT: &str = "a recording has only the footprint of other moments than the peak and the end";
/// A bump is pointed out if it lies within one part in so many of the run, which is a column of the summary's chart.
const NEAR: u64 = 60;

#[derive(Clone, Debug)]
pub enum Choice {
    /// From the start of the trace.
    At(u64),
    Phase(String),
}

/// A time, or else the name of a phase.
impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.is_empty(), "write a time such as 2.5s, or the name of a phase, after the @");
        Ok(Unit::Nanoseconds.parse(text).map_or_else(|_| Self::Phase(text.to_owned()), Self::At))
    }
}

struct Chosen {
    focus: Focus,
    snapshot: Snapshot,
    /// It gives the quality.
    level: Measurement,
    phase: Option<Phase>,
    hint: Option<String>,
}

/// Its `own_sites` are still to be listed.
pub fn narrow(profile: &mut Profile, choice: &Choice) -> Result<()> {
    ensure!(profile.report.focus.is_none(), "it is of one moment already; use the whole recording");
    ensure!(!profile.course.stretches.is_empty(), "an earlier tracer recorded it, and kept no moments; trace again");
    let Chosen { focus, snapshot, level, phase, hint } = match choice {
        Choice::At(at_ns) => moment(profile, *at_ns)?,
        Choice::Phase(name) => of_phase(profile, name)?,
    };
    let (report, bytes) = (&mut profile.report, snapshot.totals.footprint_bytes());
    for (&metric, measured) in report.metrics.iter_mut().filter(|(metric, _)| metric.unit() != Unit::Nanoseconds) {
        *measured = Measurement::unavailable(metric, NOT_KEPT);
    }
    let level = Measurement { value: level.value.and(Some(bytes)), at_ns: Some(snapshot.at_ns), ..level };
    report.metrics.insert(Metric::PeakFootprint, level);
    report.processes.iter_mut().for_each(|process| process.share_at_peak_bytes = None);
    report.warnings.splice(..0, hint);
    (report.at_peak, report.at_end) = ([(Metric::PeakFootprint, snapshot.totals)].into(), Composition::default());
    (report.focus, report.trigger, report.phases) = (Some(focus), None, Vec::from_iter(phase));
    (report.cgroup, report.mappings, report.shared_files, report.leaks) = Default::default();
    (report.allocation_sizes, report.scaled_down_bytes, profile.course) = Default::default();
    if !profile.sites.is_empty() {
        profile.sites = sites(profile, &snapshot);
        profile.list_top_sites(vec![Metric::PeakFootprint]);
    }
    Ok(())
}

fn sites(profile: &mut Profile, snapshot: &Snapshot) -> Vec<Site> {
    let site = |stack, owner, [held, touched]: [u64; 2]| Site {
        stack,
        owner,
        at_peak_footprint: Resident { held, touched, requested: 0 },
        ..Site::default()
    };
    let named = snapshot.sites.iter().map(|&part| (&profile.sites[part.site()], Blame::ALL.map(|it| part.bytes(it))));
    let mut sites = Vec::from_iter(named.map(|(old, bytes)| site(old.stack, old.owner, bytes)));
    let listed = |blame| snapshot.sites.iter().map(|part| part.bytes(blame)).sum();
    let rest = Blame::ALL.map(|blame| snapshot.totals.footprint_bytes().saturating_sub(listed(blame)));
    let owner = sites.iter().max_by_key(|site| site.at_peak_footprint.held).map_or(0, |site| site.owner);
    sites.push(site(profile.calls.add(None, Frame::bare(FrameKind::Label, "[other sites]")), owner, rest));
    sites
}

fn moment(Profile { report, course: Course { stretches, .. }, .. }: &Profile, at_ns: u64) -> Result<Chosen> {
    let wall_ns = report.value(Metric::WallTime).unwrap_or(0);
    // The summary rounds the length of the run.
    ensure!(
        at_ns <= wall_ns.saturating_add(wall_ns / 100),
        "the trace ended after {}; choose an earlier time",
        duration(wall_ns)
    );
    let index_at = |at_ns: u64| stretches.partition_point(|stretch| stretch.start_ns <= at_ns).saturating_sub(1);
    let (index, bytes) = (index_at(at_ns), |snapshot: &Snapshot| snapshot.totals.footprint_bytes());
    let snapshot = stretches[index].highest.clone();
    let near =
        &stretches[index_at(at_ns.saturating_sub(wall_ns / NEAR))..=index_at(at_ns.saturating_add(wall_ns / NEAR))];
    let highest = near.iter().map(|stretch| &stretch.highest).max_by_key(|snapshot| bytes(snapshot));
    let hint = highest.filter(|it| bytes(it) - bytes(&snapshot) > (bytes(&snapshot) / 4).max(4 << 20)).map(|it| {
        format!("A higher moment is near: {} at {}ms.", size(bytes(it)), it.at_ns.div_ceil(1000) as f64 / 1e3)
    });
    let end_ns = stretches.get(index + 1).map_or(wall_ns, |next| next.start_ns);
    let focus = Focus { phase: None, start_ns: stretches[index].start_ns, end_ns };
    Ok(Chosen { focus, snapshot, level: report.metrics[&Metric::PeakFootprint].clone(), phase: None, hint })
}

/// Of one that repeats, the run with the highest peak.
fn of_phase(Profile { report, course, .. }: &Profile, name: &str) -> Result<Chosen> {
    let runs = runs_of(report, name)?;
    let phase = phase::largest(&runs, Metric::PeakFootprint);
    let stacks = report.phases.iter().zip(&course.phases).find(|(other, _)| std::ptr::eq(*other, phase));
    let (_, stacks) = stacks.context("it has no stacks for its phases; trace again")?;
    let end_ns = phase.end_ns.or(report.value(Metric::WallTime)).unwrap_or(0);
    Ok(Chosen {
        focus: Focus { phase: Some(phase.name.to_string()), start_ns: phase.start_ns, end_ns },
        snapshot: stacks.at_peak.clone(),
        level: phase.metrics[&Metric::PeakFootprint].clone(),
        phase: Some(phase.clone()),
        hint: (runs.len() > 1).then(|| format!("The phase ran {} times, and this is its highest run.", runs.len())),
    })
}

fn runs_of<'a>(report: &'a Report, name: &str) -> Result<Vec<&'a Phase>> {
    let fix =
        if report.settings.mode == Mode::Attach { "attach with --phases" } else { "the manual shows how to mark them" };
    let is_number = name.parse::<f64>().is_ok() && report.phases.iter().all(|phase| &*phase.name != name);
    ensure!(!is_number, "it has no phase {name:?}; a time needs a unit, such as {name}s");
    ensure!(!report.phases.is_empty(), "it has no phases; {fix}");
    let (pattern, mut groups) = (name.parse::<Pattern>()?, phase::by_name(&report.phases));
    let has_exact = groups.iter().any(|&(other, _)| other == name);
    groups.retain(|&(other, _)| if has_exact { other == name } else { pattern.matches_phase(other) });
    match &groups[..] {
        [(_, runs)] => Ok(runs.clone()),
        [] => {
            let hint = pattern.hint(report.phases.iter().map(|phase| &*phase.name));
            bail!("it has no phase {name:?}{}", if hint.is_empty() { "; --details lists them" } else { &hint })
        }
        [(first, _), (second, _), ..] => {
            bail!("{} phases match {name:?}; name one, such as {first:?} or {second:?}", groups.len())
        }
    }
}
