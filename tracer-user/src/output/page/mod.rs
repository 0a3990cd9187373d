//! The HTML page: one file with its data, style and scripts, which may load nothing else.
//!
//! `web/types.d.ts` describes the data. The scripts put the target's text into the page only as text nodes.

mod stacks;
mod tables;

use std::io::{Result, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Value, json};

use self::stacks::Stacks;
use super::service;
use super::summary::warnings;
use super::text::{command_line, markup, moment, printable, shorten};
use crate::analysis::diff::{Diff, Merged};
use crate::metric::{Measurement, Metric, duration, size};
use crate::profile::{Findings, Report, Sample, Trigger, View};

const SCRIPTS: [&str; 7] = [
    include_str!("web/common.js"),
    include_str!("web/table.js"),
    include_str!("web/timeline.js"),
    include_str!("web/tree.js"),
    include_str!("web/flame.js"),
    include_str!("web/bars.js"),
    include_str!("web/main.js"),
];

#[derive(Serialize)]
struct Page<'a> {
    headline: String,
    lines: Vec<String>,
    warnings: Vec<String>,
    metrics: Vec<Value>,
    timeline: &'a [Sample],
    spans: Vec<Value>,
    sizes: Value,
    leaks: Option<Value>,
    stacks: Option<Stacks>,
    tables: Vec<Value>,
}

fn command(report: &Report) -> String {
    printable(&shorten(&command_line(&report.command), 300))
}

fn metrics(report: &Report, earlier: Option<&Report>) -> Vec<Value> {
    let card = |(metric, measured): (&Metric, &Measurement)| {
        let definition = metric.definition();
        let before = earlier.map(|earlier| &earlier.metrics[metric]);
        json!({
            "name": metric, "text": measured.text(), "measured": measured, "before": before.map(|before| before.text()),
            "counts": definition.counts, "leaves_out": definition.leaves_out, "method": definition.method,
        })
    };
    report.metrics.iter().map(card).collect()
}

/// The headline, and how the trace went.
fn opening(report: &Report) -> (String, String) {
    let [peak, limit, held, wall] =
        [Metric::PeakFootprint, Metric::SuggestedLimit, Metric::EndFootprint, Metric::WallTime]
            .map(|metric| report.metrics[&metric].text());
    if let Some(moment) = moment(report) {
        return (printable(&format!("It held {peak} {moment}.")), format!("The whole trace took {wall}."));
    }
    let at = duration(report.metrics[&Metric::PeakFootprint].at_ns.unwrap_or(0));
    let course = printable(&format!("It peaked at {at}, and {} after {wall}.", service::outcome(report)));
    let moment = match report.trigger {
        Some(Trigger::Request) => "when this report was asked for",
        Some(Trigger::Threshold) => "when it passed the threshold",
        Some(Trigger::OomKill) => "when the OOM killer struck",
        None => {
            let needs = if report.exit.oom_killed { "needs at least" } else { "needs" };
            let (advice, note) = match report.why_no_safe_limit() {
                Some(reason) => (
                    "No safe limit is known".to_owned(),
                    format!("No limit follows from this run: {}", printable(reason)),
                ),
                None => (format!("A safe limit is {limit}"), "The limit is for a container without swap".to_owned()),
            };
            let files =
                report.need_with_earlier_files().map(|bytes| format!(", and {} with older memory files", size(bytes)));
            return (
                format!("This job {needs} {peak}{}. {advice}.", files.unwrap_or_default()),
                format!("{course} {note}."),
            );
        }
    };
    (format!("It held {held} {moment}."), course)
}

fn cgroup_line(report: &Report) -> Option<String> {
    let cgroup = report.cgroup.as_ref()?;
    let limit = cgroup.limit_bytes.map_or("It has no limit".to_owned(), |bytes| {
        format!("Its limit is {}: {}", size(bytes), service::closeness(cgroup, bytes))
    });
    Some(format!("Its cgroup used {}: {}. {limit}.", service::usage(cgroup), service::usage_parts(cgroup)))
}

pub fn write(Findings { report, profile }: Findings, view: View, out: &mut dyn Write) -> Result<()> {
    let (headline, course) = opening(report);
    let spans = report.processes_with_memory().map(|process| {
        json!({
            "label": printable(&process.label), "start_ns": process.start_ns, "end_ns": process.end_ns,
            "bytes": process.own_peak_bytes(), "at_peak": process.share_at_peak_bytes.is_some(),
        })
    });
    let page = Page {
        headline,
        lines: [command(report), course].into_iter().chain(cgroup_line(report)).collect(),
        warnings: warnings(report).map(|warning| printable(&warning)).collect(),
        metrics: metrics(report, None),
        timeline: profile.map_or(&[], |profile| &profile.timeline),
        spans: spans.collect(),
        sizes: json!(report.allocation_sizes),
        leaks: tables::of_leaks(report),
        stacks: profile.and_then(|profile| Stacks::of(profile, view)),
        tables: tables::of(report),
    };
    page.write(&command(report), out)
}

pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> Result<()> {
    let (before, after) = (diff.before.report, diff.after.report);
    let merged = diff.before.profile.zip(diff.after.profile).map(|(before, after)| Merged::of(before, after));
    let page = Page {
        headline: super::diff::headline(diff) + ".",
        lines: vec![format!("{} → {}", command(before), command(after))],
        warnings: diff.warnings.clone(),
        metrics: metrics(after, Some(before)),
        timeline: &[],
        spans: Vec::new(),
        sizes: json!([]),
        leaks: None,
        stacks: merged.and_then(|merged| Stacks::of_diff(&merged, diff.view)),
        tables: tables::of_diff(diff),
    };
    page.write(&format!("changes in {}", command(after)), out)
}

impl Page<'_> {
    fn write(&self, title: &str, out: &mut dyn Write) -> Result<()> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::new(4));
        packed.write_all(&serde_json::to_vec(self)?)?;
        write!(
            out,
            include_str!("web/page.html"),
            title = markup(title),
            style = include_str!("web/page.css"),
            data = BASE64_STANDARD.encode(packed.finish()?),
            script = SCRIPTS.concat(),
        )
    }
}
