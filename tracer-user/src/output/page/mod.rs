//! The HTML page: one file with its data, style and scripts, which may load nothing else.
//!
//! `web/types.d.ts` describes the data. The scripts put the target's text into the page only as text nodes.

mod course;
mod opening;
mod packing;
mod sources;
mod stacks;
mod tables;

use std::collections::BTreeMap;
use std::io::{Result, Write};

use serde::Serialize;
use serde_json::{Value, json};

use self::course::Phases;
pub use self::sources::Sources;
use self::stacks::Stacks;
use super::summary::{doubts, warnings};
use super::text::{command_line, markup, moment, printable, shorten};
use crate::analysis::diff::{Diff, Merged};
use crate::metric::{Measurement, Metric};
use crate::profile::{Blame, Composition, Findings, Report, Sample, View};

const SCRIPTS: [&str; 16] = [
    include_str!("web/common.js"),
    include_str!("web/state.js"),
    include_str!("web/words.js"),
    include_str!("web/table.js"),
    include_str!("web/stacks.js"),
    include_str!("web/selection.js"),
    include_str!("web/layers.js"),
    include_str!("web/plot.js"),
    include_str!("web/timeline.js"),
    include_str!("web/tree.js"),
    include_str!("web/flame.js"),
    include_str!("web/source.js"),
    include_str!("web/sites.js"),
    include_str!("web/lists.js"),
    include_str!("web/controls.js"),
    include_str!("web/main.js"),
];

#[derive(Serialize)]
struct Page<'a> {
    headline: String,
    lines: Vec<String>,
    warnings: Vec<String>,
    metrics: Vec<Value>,
    /// What it opens with.
    metric: Metric,
    blame: Blame,
    stacks: Option<Stacks>,
    /// In their place.
    listed: BTreeMap<Metric, Value>,
    tables: Vec<Value>,
    /// A comparison has none.
    run: Option<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    /// It is from `report --at` or `--phase`.
    is_moment: bool,
    has_stacks: bool,
    timeline: &'a [Sample],
    /// When the heap probes were removed.
    heap_until: Option<u64>,
    kinds: [&'static str; 7],
    stretches: Value,
    phases: Phases<'a>,
    processes: Vec<Value>,
    files: Value,
    sizes: Value,
    /// Those that come right after the sites.
    findings: Vec<Value>,
}

fn command(report: &Report) -> String {
    let moment = moment(report).map(|moment| format!(" ({moment})")).unwrap_or_default();
    printable(&(shorten(&command_line(&report.command), 300) + &moment))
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

pub fn write(found: Findings, view: View, mut sources: Sources, out: &mut dyn Write) -> Result<()> {
    let (Findings { report, profile }, (headline, course)) = (found, opening::opening(found.report));
    let stacks = profile.and_then(|profile| Stacks::of(profile, &mut sources));
    let run = Run {
        is_moment: report.focus.is_some(),
        has_stacks: report.settings.stacks,
        timeline: profile.map_or(&[], |profile| &profile.timeline),
        heap_until: report.probes.removed_at_ns,
        kinds: Composition::default().footprint_parts().map(|(name, _)| name),
        stretches: course::stretches(profile),
        phases: course::phases(found),
        processes: course::processes(found),
        files: tables::mappings("Files, each at its own peak", true, report),
        sizes: json!(report.allocation_sizes),
        findings: tables::of_phase(report).into_iter().chain(tables::of_leaks(report)).collect(),
    };
    let page = Page {
        headline,
        lines: [command(report), course].into_iter().chain(opening::cgroup_line(report)).collect(),
        warnings: warnings(report).chain(doubts(report)).map(|warning| printable(&warning)).collect(),
        metrics: metrics(report, None),
        metric: view.metric,
        blame: view.blame,
        listed: if stacks.is_none() { tables::listed_sites(report) } else { BTreeMap::new() },
        stacks,
        tables: tables::of(report),
        run: Some(run),
    };
    page.write(&command(report), &sources, out)
}

pub fn write_diff(diff: &Diff, mut sources: Sources, out: &mut dyn Write) -> Result<()> {
    let (before, after) = (diff.before.report, diff.after.report);
    let merged =
        diff.before.profile.zip(diff.after.profile).map(|(before, after)| Merged::of(before, after, diff.view));
    let stacks = merged.and_then(|merged| Stacks::of_diff(&merged, &mut sources));
    let page = Page {
        headline: super::diff::headline(diff) + ".",
        lines: vec![format!("{} → {}", command(before), command(after))],
        warnings: diff.warnings.clone(),
        metrics: metrics(after, Some(before)),
        metric: diff.view.metric,
        blame: diff.view.blame,
        listed: if stacks.is_none() { tables::changed_sites(diff) } else { BTreeMap::new() },
        stacks,
        tables: tables::of_diff(diff),
        run: None,
    };
    page.write(&format!("changes in {}", command(after)), &sources, out)
}

impl Page<'_> {
    fn write(mut self, title: &str, sources: &Sources, out: &mut dyn Write) -> Result<()> {
        if let Some(warning) = sources.warning() {
            log::warn!("{warning}");
            self.warnings.push(warning);
        }
        write!(
            out,
            include_str!("web/page.html"),
            title = markup(title),
            style = include_str!("web/page.css"),
            data = packing::pack(&self)?,
            script = SCRIPTS.concat(),
        )
    }
}
