//! The page's tables: columns with a title and a unit, and rows of plain values that the page formats and sorts.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::analysis::diff::{self, Change, Diff, Grouping};
use crate::metric::{Metric, Quality};
use crate::output::service;
use crate::output::site_name::SiteName;
use crate::output::summary::leaks_title;
use crate::output::text::{age, printable, rate};
use crate::profile::{Phase, Report, TopSite, View};

fn table(title: &str, columns: Value, rows: impl Iterator<Item = Value>) -> Value {
    json!({"title": title, "columns": columns, "rows": rows.collect::<Vec<_>>()})
}

fn site_row(site: &TopSite) -> Value {
    json!([printable(&SiteName::of(&site.frames, site.own.as_ref()).whole()), site.value, printable(&site.program)])
}

fn site_columns(metric: Metric) -> Value {
    json!([["site ← its callers", "text"], ["size", metric.unit()], ["program", "text"]])
}

/// A JSON report has no stacks, and lists the largest sites of each metric.
pub fn listed_sites(report: &Report) -> BTreeMap<Metric, Value> {
    let lists = report.top_sites.iter().chain(&report.own_sites);
    lists.map(|(&metric, sites)| (metric, table("", site_columns(metric), sites.iter().map(site_row)))).collect()
}

pub fn of_leaks(report: &Report) -> Option<Value> {
    let title = leaks_title(report)?;
    let columns = json!([
        ["site ← its callers", "text"],
        ["rate", "bytes"],
        ["for", "nanoseconds"],
        ["holds", "bytes"],
        ["evidence", "text"],
        ["program", "text"]
    ]);
    let rows = report.leaks.iter().map(|leak| {
        let (speed, age_ns) = (leak.growth.bytes_per_second, leak.growth.age_ns);
        let (site, evidence) =
            (SiteName::of(&leak.frames, leak.own.as_ref()).whole(), service::evidence(leak).join("; "));
        let [site, evidence, program] = [&site, &evidence, &leak.program].map(|text| printable(text));
        json!([site, [speed, rate(speed)], [age_ns, age(age_ns)], leak.live_bytes, evidence, program])
    });
    Some(table(title, columns, rows))
}

pub fn of(report: &Report) -> Vec<Value> {
    let files = report.shared_files.iter().map(|file| json!([printable(&file.path), file.bytes]));
    let grown = report.own_kill().and_then(|kill| kill.post_mortem.as_ref()).into_iter().flat_map(|it| &it.grown);
    let kills = report.oom_kills.iter().map(|kill| json!([kill.at_ns, printable(&service::post_mortem(report, kill))]));
    let starts = report.starts.iter().map(|start| {
        let course = printable(&format!("{} {}", start.program, service::start_outcome(start)));
        json!([start.number, start.start_ns, start.peak_footprint_bytes, start.pid, course])
    });
    vec![
        table("What had been growing", site_columns(Metric::EndFootprint), grown.map(site_row)),
        table("OOM kills", json!([["at", "nanoseconds"], ["victim", "text"]]), kills),
        table(
            "Starts",
            json!([["start", "id"], ["at", "nanoseconds"], ["peak", "bytes"], ["pid", "id"], ["program", "text"]]),
            starts,
        ),
        table("Files in memory at the peak", json!([["path", "text"], ["size", "bytes"]]), files),
        mappings("Mappings of memory, each at its own peak", false, report),
    ]
}

/// For a report that is of one phase.
pub fn of_phase(report: &Report) -> Vec<Value> {
    let list = |phase: &Phase, (title, metric)| {
        let title = format!("{title}: {}", phase.metrics[&metric].text());
        table(&title, site_columns(Metric::PeakFootprint), phase.sites(metric).iter().map(site_row))
    };
    let lists = [("What grew in the phase", Metric::GrowthFootprint), ("What it retained", Metric::RetainedFootprint)];
    report.focus.as_ref().and(report.phases.first()).iter().flat_map(|phase| lists.map(|it| list(phase, it))).collect()
}

pub fn mappings(title: &str, are_files: bool, report: &Report) -> Value {
    let rows = report.mappings.iter().filter(|mapping| mapping.file_backed == are_files);
    let rows = rows.map(|it| json!([printable(&it.name), it.peak_resident_bytes, it.peak_mapped_bytes]));
    table(title, json!([["name", "text"], ["resident", "bytes"], ["mapped", "bytes"]]), rows)
}

fn changes<'a>(title: &str, name: &str, metric: Metric, rows: impl Iterator<Item = (&'a str, Change)>) -> Value {
    let columns =
        json!([[name, "text"], ["change", metric.unit()], ["before", metric.unit()], ["after", metric.unit()]]);
    table(title, columns, rows.map(|(name, it)| json!([printable(name), it.growth() as f64, it.before, it.after])))
}

/// For each metric, where either file is a JSON report.
pub fn changed_sites(Diff { before, after, view, .. }: &Diff) -> BTreeMap<Metric, Value> {
    let list = |metric: Metric| {
        let sites = diff::sites(*before, *after, View { metric, blame: view.blame }, Grouping::OwnLine);
        let name = |site: &diff::SiteChange| SiteName::of(&site.frames, site.own.as_ref()).whole();
        let names = Vec::from_iter(sites.iter().map(|site| format!("{}: {}", site.program, name(site))));
        let rows = names.iter().zip(&sites).map(|(name, site)| (name.as_str(), site.change));
        (metric, changes("", "site ← its callers", metric, rows))
    };
    after
        .report
        .top_sites
        .keys()
        .filter(|metric| before.report.top_sites.contains_key(metric))
        .copied()
        .map(list)
        .collect()
}

pub fn of_diff(diff: &Diff) -> Vec<Value> {
    let name = |phase: &diff::PhaseChange| {
        let is_exact = [phase.before, phase.after]
            .iter()
            .flatten()
            .all(|it| it[&Metric::GrowthFootprint].quality == Quality::Exact);
        format!("{}{}", phase.name, if is_exact { "" } else { " (not exact)" })
    };
    let names = Vec::from_iter(diff.phases.iter().map(name));
    let phases = names
        .iter()
        .zip(&diff.phases)
        .map(|(name, it)| (name.as_str(), it.growth()))
        .filter(|(_, it)| it.distance() > 0);
    let processes = diff.processes.iter().map(|process| (process.name.as_str(), process.change));
    vec![
        changes("Phases whose growth changed", "phase", Metric::GrowthFootprint, phases),
        changes("Processes whose own peak changed", "program", Metric::PeakFootprint, processes),
        changes(
            "Kinds of memory that changed in the footprint",
            "kind",
            Metric::PeakFootprint,
            diff.kinds.iter().copied(),
        ),
    ]
}
