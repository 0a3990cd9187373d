//! What changed between two runs, as text and as JSON.

use std::io::{Result, Write};

use serde_json::json;

use super::site_name::SiteName;
use super::text::{command_line, moment, printable, shorten, table};
use crate::analysis::diff::{Change, Diff};
use crate::metric::{Metric, Unit};

const TOP: usize = 10;

/// `+1.5 MiB`
fn signed(change: Change, unit: Unit) -> String {
    format!("{}{}", if change.growth() < 0 { "-" } else { "+" }, unit.format(change.distance()))
}

fn percent(change: Change) -> String {
    if change.before == 0 {
        "new".to_owned()
    } else {
        format!("{:+.1}%", change.growth() as f64 * 100.0 / change.before as f64)
    }
}

/// The answer in a sentence.
pub fn headline(diff: &Diff) -> String {
    let [before, after] = [diff.before, diff.after].map(|run| &run.report.metrics[&Metric::PeakFootprint]);
    match before.value.zip(after.value).map(|(before, after)| Change { before, after }) {
        None => "The footprint was not measured in both runs".to_owned(),
        Some(change) if change.distance() == 0 => format!("The footprint stayed at {}", after.text()),
        Some(change) => format!(
            "The footprint {} from {} to {} ({}, {})",
            if change.growth() > 0 { "grew" } else { "shrank" },
            before.text(),
            after.text(),
            signed(change, Unit::Bytes),
            percent(change)
        ),
    }
}

fn section<const N: usize>(title: &str, alignment: &str, header: [&str; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        return format!("\n{title}: none\n");
    }
    format!("\n{title}\n{}", table(alignment, &[vec![header.map(String::from)], rows].concat()))
}

fn row(change: Change, unit: Unit, name: String) -> [String; 4] {
    [signed(change, unit), unit.format(change.before), unit.format(change.after), name]
}

fn metrics(diff: &Diff) -> String {
    let rows = diff.metrics.iter().filter(|pair| pair.before.value != pair.after.value).map(|pair| {
        let [by, share] = pair.change().map(|by| [signed(by, pair.metric.unit()), percent(by)]).unwrap_or_default();
        [by, pair.before.text(), pair.after.text(), share, pair.metric.to_string()]
    });
    section("Metrics that changed", ">>>><", ["change", "before", "after", "", "metric"], rows.collect())
}

fn sites(diff: &Diff) -> String {
    let (metric, mut rows) = (diff.view.metric, Vec::new());
    let noticeable = diff.own_sites.first().map_or(0, |site| site.change.distance() / 200);
    for site in diff.own_sites.iter().take(TOP).filter(|site| site.change.distance() >= noticeable) {
        let name = SiteName::of(&site.frames, site.own.as_ref()).line(3, 60);
        rows.push(row(site.change, metric.unit(), format!("{}: {name}", site.program)));
    }
    let title = format!("The sites that changed most in {metric}");
    section(&title, ">>><", ["change", "before", "after", "site ← its callers"], rows)
}

fn processes(diff: &Diff) -> String {
    let rows = diff.processes.iter().take(TOP).map(|process| {
        let Change { before, after } = process.runs;
        let runs = if before == after { String::new() } else { format!(" (runs: {before} → {after})") };
        row(process.change, Unit::Bytes, format!("{}{runs}", process.name))
    });
    let title = "The processes that changed most in peak_footprint";
    section(title, ">>><", ["change", "before", "after", "program"], rows.collect())
}

fn phases(diff: &Diff) -> String {
    let rows = diff.phases.iter().take(TOP).filter(|phase| phase.growth().distance() > 0).map(|phase| {
        let [before, after] =
            [phase.before, phase.after].map(|it| it.map_or("-".to_owned(), |it| it[&Metric::GrowthFootprint].text()));
        [signed(phase.growth(), Unit::Bytes), before, after, shorten(phase.name, 100)]
    });
    let title = "The phases that changed most in growth_footprint";
    section(title, ">>><", ["change", "before", "after", "phase"], rows.collect())
}

pub fn render(diff: &Diff) -> String {
    let reports = [diff.before.report, diff.after.report];
    let runs = [("before", reports[0]), ("after", reports[1])].map(|(side, report)| {
        [side.to_owned(), shorten(&command_line(&report.command), 100), moment(report).unwrap_or_default()]
    });
    let kinds = diff.kinds.iter().map(|&(name, change)| row(change, Unit::Bytes, name.to_owned())).collect();
    let kinds =
        section("Kinds of memory that changed in peak_footprint", ">>><", ["change", "before", "after", "kind"], kinds);
    let are_whole = reports.iter().all(|report| report.focus.is_none());
    let has_phases = are_whole && reports.iter().any(|report| !report.phases.is_empty());
    let sections = [
        Some(format!("{}\n{}", headline(diff), table("<<<", &runs))),
        are_whole.then(|| metrics(diff)),
        Some(kinds),
        Some(sites(diff)),
        has_phases.then(|| phases(diff)),
        are_whole.then(|| processes(diff)),
    ];
    let warnings = diff.warnings.iter().map(|warning| format!("warning: {}\n", printable(warning)));
    sections.into_iter().flatten().chain(warnings).collect()
}

pub fn write_json(diff: &Diff, out: &mut dyn Write) -> Result<()> {
    let document = json!({
        "format": "tracer-diff",
        "version": 1,
        "commands": {"before": diff.before.report.command, "after": diff.after.report.command},
        "metrics": diff.metrics,
        "kinds": diff.kinds.iter().copied().collect::<std::collections::BTreeMap<_, _>>(),
        "site_metric": diff.site_metric,
        "sites": diff.sites,
        "own_site_metric": diff.view.metric,
        "own_sites": diff.own_sites,
        "processes": diff.processes,
        "phases": diff.phases,
        "focus": {"before": diff.before.report.focus, "after": diff.after.report.focus},
        "warnings": diff.warnings,
    });
    super::json::write(&document, out)
}
