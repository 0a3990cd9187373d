//! What is to blame for a figure that is over its limit: what grew since the baseline, or else what is largest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::brief::{self, Brief};
use super::phases::{self, Run};
use super::{Limit, Subject, Suppression, reading};
use crate::analysis::diff::{self, Change, Grouping, SiteChange};
use crate::analysis::own::{Depth, Own};
use crate::metric::{Metric, Unit};
use crate::profile::{Findings, Leaf, OwnCode, Profile, Report, TopSite, View};

const MOST_OF_A_KIND: usize = 5;
/// A cause is worth a line if it has at least one part in this many of the whole.
const NOTABLE: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Memory,
    File,
    Process,
    Site,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// For a site, its program.
    pub name: String,
    /// Of a site, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<OwnCode>,
    /// Null without a baseline.
    pub before: Option<u64>,
    pub value: u64,
}

impl Cause {
    fn new(kind: CauseKind, name: impl Into<String>, value: u64) -> Self {
        Self { kind, name: name.into(), frames: Vec::new(), own: None, before: None, value }
    }

    fn changed(kind: CauseKind, name: impl Into<String>, change: Change) -> Self {
        Self { before: Some(change.before), ..Self::new(kind, name, change.after) }
    }

    fn of_site(site: TopSite) -> Self {
        Self { frames: site.frames, own: site.own, ..Self::new(CauseKind::Site, site.program, site.value) }
    }

    fn of_changed_site(site: SiteChange) -> Self {
        Self { frames: site.frames, own: site.own, ..Self::changed(CauseKind::Site, site.program, site.change) }
    }

    /// Its growth, or without a baseline its value.
    pub fn amount(&self) -> u64 {
        self.value.saturating_sub(self.before.unwrap_or(0))
    }
}

/// The metrics whose stacks explain this one, each with the kind of site that counts, unless all do.
fn explained_by(metric: Metric, reports: &[&Report]) -> Vec<(Metric, Option<Leaf>)> {
    let is_old = reports.iter().any(|report| report.lacks_footprint_stacks());
    match metric {
        _ if is_old && is_peak_footprint(metric) => {
            vec![(Metric::PeakAnon, None), (Metric::PeakRss, Some(Leaf::SharedMemory))]
        }
        Metric::EndFootprint if is_old => vec![(Metric::EndAnon, None), (Metric::EndRss, Some(Leaf::SharedMemory))],
        _ if metric.has_stacks() => vec![(metric, None)],
        Metric::SuggestedLimit => vec![(Metric::PeakFootprint, None)],
        Metric::PeakLocked => vec![(Metric::PeakFootprint, Some(Leaf::LockedFile))],
        Metric::PeakKernel => vec![(Metric::PeakFootprint, Some(Leaf::KernelBuffers))],
        Metric::PeakShmem => vec![(Metric::PeakRss, Some(Leaf::SharedMemory))],
        Metric::PeakFile => vec![(Metric::PeakRss, Some(Leaf::File))],
        _ if metric.is_virtual() => vec![(Metric::PeakVirtualAnon, None), (Metric::PeakVirtualFile, None)],
        _ if metric.unit() == Unit::Bytes => vec![(Metric::PeakAnon, None)],
        _ => Vec::new(),
    }
}

pub fn is_peak_footprint(metric: Metric) -> bool {
    matches!(metric, Metric::PeakFootprint | Metric::SuggestedLimit)
}

fn is_footprint(metric: Metric) -> bool {
    is_peak_footprint(metric) || metric == Metric::EndFootprint
}

fn of_a_process(metric: Metric) -> Metric {
    if is_peak_footprint(metric) { Metric::PeakFootprint } else { metric }
}

fn ends_in(frames: &[String], leaf: Option<Leaf>) -> bool {
    leaf.is_none() || frames.first().and_then(|frame| Leaf::parse(frame)) == leaf
}

/// `whole` is by how much the metric grew.
pub fn grown(metric: Metric, before: Findings, after: Findings, whole: u64) -> Vec<Cause> {
    let mut causes = Vec::new();
    if is_footprint(metric) {
        let kinds = diff::kinds(before.report, after.report, metric).into_iter();
        causes.extend(kinds.map(|(name, change)| Cause::changed(CauseKind::Memory, name, change)));
    }
    if is_peak_footprint(metric) {
        let old = memory_files(before.report);
        causes.extend(memory_files(after.report).into_iter().map(|(path, after)| {
            Cause::changed(CauseKind::File, path, Change { before: old.get(path).copied().unwrap_or(0), after })
        }));
    }
    for process in diff::processes(before.report, after.report, of_a_process(metric)) {
        let Change { before: few, after: many } = process.runs;
        let runs = if few > 0 && few != many { format!(" ({few} → {many} runs)") } else { String::new() };
        causes.push(Cause::changed(CauseKind::Process, process.name + &runs, process.change));
    }
    if is_peak_footprint(metric) {
        // More workers raise the peak without any of them growing.
        let old = crowds(before.report);
        for (name, (many, after)) in crowds(after.report) {
            if let Some(&(few, before)) = old.get(name).filter(|&&(few, _)| few < many) {
                let name = format!("{name} ({few} → {many} at once, together)");
                causes.push(Cause::changed(CauseKind::Process, name, Change { before, after }));
            }
        }
    }
    for (metric, leaf) in explained_by(metric, &[before.report, after.report]) {
        let sites = diff::sites(before, after, View { metric, blame: after.report.settings.blame }, Grouping::OwnLine);
        causes.extend(sites.into_iter().filter(|site| ends_in(&site.frames, leaf)).map(Cause::of_changed_site));
    }
    notable(causes, whole)
}

/// The same against a baseline in the short form, which has only the footprint's functions. One that it lacks counts as 0.
pub fn grown_functions(before: &Brief, after: &Report, whole: u64) -> Vec<Cause> {
    let cause = |(name, site, bytes): (String, &TopSite, u64)| match before.functions.get(&name) {
        // Which of its lines has grown is not known.
        Some(&before) if bytes > site.value => Cause::changed(CauseKind::Site, name, Change { before, after: bytes }),
        before => Cause { before: Some(*before.unwrap_or(&0)), value: bytes, ..Cause::of_site(site.clone()) },
    };
    // The file's figures are whole MiB.
    let causes =
        brief::functions(after).into_iter().map(cause).filter(|cause| cause.amount() >= whole.min(2 << 20) / 2);
    notable(causes.collect(), whole)
}

/// What has grown in a phase, beyond what grew in it in the run `before`.
pub fn in_phase(limit: &Limit, before: Option<&Run>, after: &Run, whole: u64) -> Vec<Cause> {
    let Some(phase) = after.largest(limit) else { return Vec::new() };
    let causes = match before.and_then(|run| Some((run.found.report, run.largest(limit)?))) {
        Some((report, earlier)) => {
            let rows = [earlier, phase].map(|phase| phase.sites(limit.metric));
            diff::listed_sites(rows, [report, after.found.report]).into_iter().map(Cause::of_changed_site).collect()
        }
        None => phases::rows(phase, limit).cloned().map(Cause::of_site).collect(),
    };
    notable(causes, whole)
}

/// `whole` is the figure that is over the limit.
pub fn largest(limit: &Limit, suppressions: &[Suppression], run: Findings, whole: u64) -> Vec<Cause> {
    let (report, mut causes) = (run.report, Vec::new());
    if limit.subject == Subject::Tree && is_footprint(limit.metric) {
        let parts = report.footprint_parts(limit.metric);
        causes.extend(parts.map(|(name, bytes)| Cause::new(CauseKind::Memory, name, bytes)));
    }
    if limit.subject == Subject::Tree && is_peak_footprint(limit.metric) {
        causes.extend(memory_files(report).into_iter().map(|(path, bytes)| Cause::new(CauseKind::File, path, bytes)));
    }
    let processes: Vec<_> = reading::processes(&limit.subject, report).collect();
    if !matches!(limit.subject, Subject::Function { .. }) && suppressions.is_empty() {
        causes.extend(processes.iter().map(|process| {
            Cause::new(CauseKind::Process, &process.label, process.value(of_a_process(limit.metric)).unwrap_or(0))
        }));
    }
    let counted = reading::stacks(run).map(|profile| {
        let is_theirs = |owner: u32| {
            processes.binary_search_by_key(&profile.owners[owner as usize].process_id, |process| process.id).is_ok()
        };
        let sites = reading::sites(&limit.subject, suppressions, profile).into_iter();
        Profile { sites: sites.filter(|site| is_theirs(site.owner)).cloned().collect(), ..profile.clone() }
    });
    for (metric, leaf) in explained_by(limit.metric, &[report]) {
        let sites = match &counted {
            Some(profile) => Own::of(profile).sites(
                View { metric, blame: report.settings.blame },
                Depth::Innermost,
                4 * MOST_OF_A_KIND,
            ),
            None => report.own_sites.get(&metric).or(report.top_sites.get(&metric)).cloned().unwrap_or_default(),
        };
        let counts = |site: &TopSite| {
            ends_in(&site.frames, leaf) && processes.iter().any(|process| process.name() == site.program)
        };
        causes.extend(sites.into_iter().filter(counts).map(Cause::of_site));
    }
    notable(causes, whole)
}

fn memory_files(report: &Report) -> BTreeMap<&str, u64> {
    let mut files = BTreeMap::<_, u64>::new();
    for file in &report.shared_files {
        let bytes = files.entry(file.path.as_str()).or_default();
        *bytes = bytes.saturating_add(file.bytes);
    }
    files
}

/// For each program, how many of its processes ran at the job's peak, and their part of it.
fn crowds(report: &Report) -> BTreeMap<&str, (usize, u64)> {
    let mut crowds = BTreeMap::<_, (usize, u64)>::new();
    for (name, share) in report.processes.iter().filter_map(|it| Some((it.name(), it.share_at_peak_bytes?))) {
        let (count, bytes) = crowds.entry(name).or_default();
        (*count, *bytes) = (*count + 1, bytes.saturating_add(share));
    }
    crowds
}

fn notable(mut causes: Vec<Cause>, whole: u64) -> Vec<Cause> {
    causes.retain(|cause| cause.amount() > whole / NOTABLE);
    causes.sort_by_key(|cause| (cause.kind, Reverse(cause.amount())));
    let kinds = causes.chunk_by(|first, second| first.kind == second.kind);
    kinds.flat_map(|kind| kind.iter().take(MOST_OF_A_KIND).cloned()).collect()
}
