//! The summary for a terminal: what the job needs first, then what holds it.

mod names;
mod phases;
mod restarts;
mod sites;
mod totals;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::sites::leaks_title;
use super::chart;
use super::service::outcome;
use super::terminal::wrap;
use super::text::{command_line, printable, shorten, table};
use crate::metric::{Metric, Quality, count, duration, size};
use crate::profile::{Findings, Process, Report, SharedFile};

const TOP: usize = 5;
const MOST_PHASES: usize = 100;
const NAME_LETTERS: usize = 72;

/// A terminal's 40 lines, less two for the command and the prompt.
const MOST_LINES: usize = 38;
const MORE: &str = "--details prints every total and table.\n";

/// What the user has asked of the summary.
#[derive(Clone, Copy)]
pub struct Wishes {
    pub details: bool,
    /// The metric whose sites are shown, in place of the footprint's.
    pub metric: Option<Metric>,
}

pub fn render(found: Findings, columns: Option<usize>, Wishes { details, metric }: Wishes) -> String {
    let (Findings { report, profile }, holders) = (found, sites::Holders::of(found, metric));
    let chart = profile.map(|profile| chart::render(profile, columns)).unwrap_or_default();
    let remarks: String = remarks(report).into_iter().chain(names::advice(report)).map(|line| line + "\n").collect();
    let join = |rows: usize, extras: &[String]| {
        let first = [
            heading(report),
            phases::of_moment(report).unwrap_or_else(|| totals::render(report, details)),
            restarts::starts(report, rows.max(TOP)),
            restarts::kills(report, rows.max(3)),
            holders.render(rows),
            phases::render(report, if details { MOST_PHASES } else { rows.max(TOP) }),
            phases::changes(report, rows).join("\n"),
            sites::gains(report, rows),
            sites::leaks(report, rows),
        ];
        let last = remarks.clone() + if details { "" } else { MORE };
        let sections = first.iter().chain(extras).chain([&last]).filter(|section| !section.is_empty());
        Vec::from_iter(sections.map(String::as_str)).join("\n")
    };
    if details {
        return join(2 * TOP, &[chart, processes(report, TOP), shared_files(report), mappings(report)]);
    }
    let height = |line: &str| columns.map_or(1, |columns| wrap(line, columns).lines().count().max(1));
    let fits = |rows, extras: &[String]| join(rows, extras).lines().map(height).sum::<usize>() <= MOST_LINES;
    // Warnings are never left out, so the tables give way.
    let (rows, mut extras) = ((2..=TOP).rev().find(|&rows| fits(rows, &[])).unwrap_or(1), Vec::new());
    for extra in [processes(report, 3), chart] {
        extras.push(extra);
        if !fits(rows, &extras) {
            extras.pop();
        }
    }
    join(rows, &extras)
}

fn heading(report: &Report) -> String {
    let wall = duration(report.value(Metric::WallTime).unwrap_or(0));
    let cpu = &report.metrics[&Metric::CpuTime];
    // It is always approximate, so only worse is marked.
    let cpu = if cpu.quality > Quality::Approximate { cpu.text() } else { duration(cpu.value.unwrap_or(0)) };
    let limit =
        report.settings.memory_limit_bytes.map_or(String::new(), |bytes| format!(" under a limit of {}", size(bytes)));
    let command = printable(&shorten(&command_line(&report.command), NAME_LETTERS));
    format!("tracer: {command} {} after {wall} ({cpu} of CPU){limit}\n", outcome(report))
}

fn processes(report: &Report, most: usize) -> String {
    let mut ranked: Vec<&Process> = report.processes_with_memory().collect();
    if ranked.len() < 2 || report.focus.is_some() {
        return String::new();
    }
    ranked.sort_by_key(|process| Reverse(process.own_peak_bytes().max(process.share_at_peak_bytes.unwrap_or(0))));
    // Whatever made up much of the tree's peak is shown, however it ranks alone.
    let notable = report.value(Metric::PeakFootprint).unwrap_or(0) / 10;
    let shown =
        ranked.iter().enumerate().filter(|(rank, process)| *rank < most || process.share_at_peak_bytes > Some(notable));
    let mut rows = vec![["own peak", "at job's peak", "wall", "CPU", "pid", "program"].map(String::from)];
    for (_, process) in shown {
        let time = |metric| duration(process.value(metric).unwrap_or(0));
        let share = process.share_at_peak_bytes.map_or("-".to_owned(), size);
        let peak = process.metrics[&Metric::PeakFootprint].text();
        rows.push([
            peak,
            share,
            time(Metric::WallTime),
            time(Metric::CpuTime),
            process.pid.to_string(),
            process.label.clone(),
        ]);
    }
    let together = ranked.iter().filter(|process| process.share_at_peak_bytes.is_some()).count();
    let all = count(report.processes_left_out.saturating_add(ranked.len() as u64));
    let title = format!("The largest of {all} processes; {together} ran at the job's peak");
    format!("{title}\n{}", table(">>>>><", &rows))
}

fn shared_files(report: &Report) -> String {
    let row = |file: &SharedFile| {
        let writer = file.writer_id.map(|id| &report.processes[id as usize]);
        let writer = writer.map_or(String::new(), |process| format!("of {}", process.with_pid()));
        [size(file.bytes), shorten(&file.path, NAME_LETTERS), writer]
    };
    let rows: Vec<_> = report.shared_files.iter().take(TOP).map(row).collect();
    if rows.is_empty() { String::new() } else { format!("Files in memory at the peak\n{}", table("><<", &rows)) }
}

fn mappings(report: &Report) -> String {
    let mut rows = vec![["resident", "mapped", "name"].map(String::from)];
    for mapping in report.mappings.iter().take(TOP) {
        rows.push([
            size(mapping.peak_resident_bytes),
            size(mapping.peak_mapped_bytes),
            shorten(&mapping.name, NAME_LETTERS),
        ]);
    }
    if rows.len() == 1 {
        String::new()
    } else {
        format!("The largest mappings, each at its own peak\n{}", table(">><", &rows))
    }
}

/// The report's own, and one about its age.
pub fn warnings(report: &Report) -> impl Iterator<Item = String> {
    let old = || format!("The stacks are those of anonymous memory: {}.", Report::NO_FOOTPRINT_STACKS);
    report.warnings.iter().cloned().chain(report.lacks_footprint_stacks().then(old))
}

/// Why figures are marked.
pub fn doubts(report: &Report) -> impl Iterator<Item = String> {
    let mut doubts = BTreeMap::<_, Vec<&str>>::new();
    for (metric, measured) in &report.metrics {
        let always_approximate = matches!(metric, Metric::SuggestedLimit | Metric::PeakKernel | Metric::CpuTime);
        let has_warning = metric.is_heap() && report.probes.removed_at_ns.is_some();
        if matches!(measured.quality, Quality::Approximate | Quality::Incomplete) && !always_approximate && !has_warning
        {
            doubts
                .entry((measured.quality, measured.reason.as_deref().unwrap_or_default()))
                .or_default()
                .push(metric.name());
        }
    }
    doubts
        .into_iter()
        .map(|((quality, reason), metrics)| format!("{} ({}): {reason}.", quality.name(), metrics.join(", ")))
}

pub fn remarks(report: &Report) -> Vec<String> {
    let warnings = warnings(report).map(|warning| format!("warning: {warning}"));
    doubts(report).chain(warnings).map(|line| printable(&line)).collect()
}
