//! The figure of one run that a limit is about.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::suppression::Marked;
use super::{Limit, Subject, Suppression};
use crate::analysis::Pattern;
use crate::metric::{Measurement, Metric, Quality, size};
use crate::profile::{Blame, Findings, Frame, FrameKind, Mode, Process, Profile, Report, Site, View, base_name};

pub struct Reading {
    pub measured: Measurement,
    /// False if the subject matches nothing, in a run that would have shown it.
    pub matched: bool,
    pub note: Option<String>,
}

impl Reading {
    /// For a limit on anything but a phase. The suppressions are those that apply to it.
    pub fn of(limit: &Limit, suppressions: &[Suppression], run: Findings) -> Self {
        let whole = &run.report.metrics[&limit.metric];
        match &limit.subject {
            _ if whole.value.is_none() => Self::plain(whole.clone()),
            Subject::Tree | Subject::Phase { .. } => {
                let known = stacks(run).map(|profile| known_sites(profile, suppressions).map(|site| site.heap_unfreed));
                Self::plain(whole.clone()).less(known.map(Iterator::sum), limit, suppressions)
            }
            Subject::Program { name, .. } => of_program(limit, name.as_ref(), suppressions, run),
            Subject::Function { name } => of_function(limit, name, suppressions, run),
        }
    }

    pub fn doubt_if_unfinished(mut self, report: &Report) -> Self {
        if report.settings.mode == Mode::Run && report.exit.shell_status().is_none() {
            self.measured.doubt(Quality::Incomplete, &"the trace ended before the command did".into(), None);
            self.matched = true;
        }
        self
    }

    fn plain(measured: Measurement) -> Self {
        Self { measured, matched: true, note: None }
    }

    pub fn unavailable(metric: Metric, reason: &str) -> Self {
        Self::plain(Measurement::unavailable(metric, reason))
    }

    /// Data that is missing from the `whole` job's figure may be the reason that nothing matches.
    pub fn unmatched(metric: Metric, whole: &Measurement, reason: &str) -> Self {
        if whole.quality < Quality::Incomplete {
            return Self { matched: false, ..Self::unavailable(metric, reason) };
        }
        Self::unavailable(metric, &format!("{reason}, but {}", whole.reason.as_deref().unwrap_or("data is missing")))
    }

    /// Takes off the suppressed bytes. If those are unknown, only a figure that passes without them stands.
    fn less(mut self, suppressed: Option<u64>, limit: &Limit, suppressions: &[Suppression]) -> Self {
        match suppressed {
            Some(bytes) if bytes > 0 => {
                self.measured.value = self.measured.value.map(|value| value.saturating_sub(bytes));
                Self { note: Some(format!("{} suppressed", size(bytes))), ..self }
            }
            None if !suppressions.is_empty() && self.measured.value > Some(limit.most) => {
                Self::unavailable(limit.metric, "suppressions need whole stacks of its own, which this run lacks")
            }
            _ => self,
        }
    }
}

pub fn stacks(run: Findings<'_>) -> Option<&Profile> {
    run.profile.filter(|_| run.report.settings.stacks)
}

fn known_sites<'a>(profile: &'a Profile, suppressions: &[Suppression]) -> impl Iterator<Item = &'a Site> + use<'a> {
    let known = Marked::suppressed(profile, suppressions);
    profile.sites.iter().filter(move |site| known.has(site))
}

/// The processes that a limit is about.
pub fn processes<'a>(subject: &'a Subject, report: &'a Report) -> impl Iterator<Item = &'a Process> {
    report.processes_with_memory().filter(move |process| {
        let Subject::Program { name, arguments } = subject else { return true };
        let is_named = |name: &Pattern| {
            name.matches_path(&process.executable) || process.command.first().is_some_and(|it| name.matches_path(it))
        };
        let is_given = |wanted: &Pattern| wanted.occurs_in(&process.command.get(1..).unwrap_or_default().join(" "));
        name.as_ref().is_none_or(is_named) && arguments.as_ref().is_none_or(is_given)
    })
}

fn of_program(limit: &Limit, name: Option<&Pattern>, suppressions: &[Suppression], run: Findings) -> Reading {
    // The later runs of a program that ran many times share their sites, so they have no entry.
    let mut suppressed = FxHashMap::default();
    if let Some(profile) = stacks(run) {
        suppressed.extend(profile.owners.iter().filter(|it| it.processes == 1).map(|owner| (owner.process_id, 0)));
        for site in known_sites(profile, suppressions) {
            let id = profile.owners[site.owner as usize].process_id;
            suppressed.entry(id).and_modify(|bytes| *bytes += site.heap_unfreed);
        }
    }
    let read = |process: &Process| {
        let own = Reading::plain(process.metrics[&limit.metric].clone());
        let own = own.less(suppressed.get(&process.id).copied(), limit, suppressions);
        let note = own.note.map_or(String::new(), |note| format!("; {note}"));
        Reading { note: Some(format!("in {}{note}", process.label)), ..own }
    };
    let mut all: Vec<_> = processes(&limit.subject, run.report).map(read).collect();
    all.sort_by_key(|reading| reading.measured.value);
    let Some(mut largest) = all.pop() else {
        let hint = name.map(|name| name.hint(run.report.processes.iter().map(Process::name))).unwrap_or_default();
        return Reading::unmatched(
            limit.metric,
            &run.report.metrics[&limit.metric],
            &format!("no such program ran{hint}"),
        );
    };
    for other in &all {
        cover(&mut largest.measured, &other.measured, limit.most);
    }
    largest
}

/// Makes `figure`, which stands for several, as doubtful as one of the others that may be over the limit.
pub fn cover(figure: &mut Measurement, other: &Measurement, most: u64) {
    let straddles = |(value, bound): (u64, u64)| value <= most && value.saturating_add(bound) > most;
    let reason = other.reason.clone().unwrap_or_default();
    if other.quality >= Quality::Incomplete || other.value.zip(other.error_bound).is_some_and(straddles) {
        figure.doubt(Quality::Incomplete, &reason, None);
    } else if other.quality > figure.quality && other.error_bound.is_none() {
        figure.doubt(other.quality, &reason, None);
    }
}

/// The sites that count towards a limit on the tree or on a function.
pub fn sites<'a>(subject: &Subject, suppressions: &[Suppression], profile: &'a Profile) -> Vec<&'a Site> {
    let inside = Marked::under(profile, |frame| match subject {
        Subject::Function { name } => name.matches_function(frame),
        _ => true,
    });
    let known = Marked::suppressed(profile, suppressions);
    profile.sites.iter().filter(|site| inside.has(site) && !known.has(site)).collect()
}

fn of_function(limit: &Limit, name: &Pattern, suppressions: &[Suppression], run: Findings) -> Reading {
    let (metric, report) = (limit.metric, run.report);
    let Some(profile) = stacks(run) else {
        return Reading::unavailable(metric, "it needs whole stacks: a run without --no-stacks, or its recording");
    };
    if report.explaining(metric) != metric {
        return Reading::unavailable(metric, Report::NO_FOOTPRINT_STACKS);
    }
    let frames = &profile.calls.frames;
    if !frames.iter().any(|frame| name.matches_function(frame)) {
        if let Some(gap) = unseen_frames(profile) {
            return Reading::unavailable(metric, &format!("no stack has this function, but {gap}"));
        }
        let hint = name.hint(frames.iter().filter_map(|frame| frame.name.rsplit("::").next()));
        return Reading::unmatched(
            metric,
            &report.metrics[&metric],
            &format!("no stack with memory has this function{hint}"),
        );
    }
    let view = View { metric, blame: report.settings.blame };
    let value: u64 = sites(&limit.subject, suppressions, profile).iter().map(|site| site.value(view)).sum();
    let inside = Marked::under(profile, |frame| name.matches_function(frame));
    let cut = Marked::under(profile, |frame| frame.kind == FrameKind::Cut);
    let hidden = profile.sites.iter().filter(|site| cut.has(site) && !inside.has(site)).map(|site| site.value(view));
    let hidden = hidden.fold(report.scaled_down_bytes.get(&metric).copied().unwrap_or(0), u64::saturating_add);
    let mut measured = Measurement { value: Some(value), ..report.metrics[&metric].clone() };
    if metric.is_resident() && view.blame == Blame::Touch {
        measured.doubt(Quality::Approximate, &"first touches are sampled".into(), None);
    }
    if hidden > 0 {
        let reason = format!("{} more, whose stacks are cut or scaled down, may be its", metric.unit().format(hidden));
        let quality =
            if value.saturating_add(hidden) > limit.most { Quality::Incomplete } else { Quality::Approximate };
        measured.doubt(quality, &reason.into(), Some(hidden));
    }
    let notes = metric.is_peak().then(|| "at the job's peak".to_owned()).into_iter().chain(namesakes(name, frames));
    Reading { measured, matched: true, note: notes.reduce(|first, second| format!("{first}; {second}")) }
}

/// Why functions can have run without being in any stack.
fn unseen_frames(Profile { report, calls, .. }: &Profile) -> Option<&'static str> {
    let is_python = |path: &str| ["python", "libpython", "pypy"].iter().any(|start| base_name(path).starts_with(start));
    let has_python = report.processes.iter().any(|process| is_python(&process.executable))
        || calls.frames.iter().any(|frame| frame.module.as_deref().is_some_and(is_python));
    if has_python && !calls.frames.iter().any(Frame::is_interpreted) {
        return Some("this Python's frames were not read");
    }
    calls.frames.iter().any(Frame::is_generated).then_some("generated code has no names")
}

/// A plain name can stand for methods of several classes.
fn namesakes(name: &Pattern, frames: &[Frame]) -> Option<String> {
    let matched = frames.iter().filter(|frame| !name.text().contains('*') && name.matches_function(frame));
    let last_two = |name: String| name.rmatch_indices('.').nth(1).map_or(&*name, |(at, _)| &name[at + 1..]).to_owned();
    let names = BTreeSet::from_iter(matched.filter_map(Frame::qualified_name).map(last_two));
    (names.len() > 1).then(|| format!("the sum of {}", Vec::from_iter(names.into_iter().take(5)).join(", ")))
}
