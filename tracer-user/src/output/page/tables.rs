//! The page's tables: columns with a title and a unit, and rows of plain values that the page formats and sorts.

use serde_json::{Value, json};

use crate::analysis::diff::{Change, Diff};
use crate::metric::{Measurement, Metric};
use crate::output::service;
use crate::output::site_name::SiteName;
use crate::output::summary::leaks_title;
use crate::output::text::{age, printable, rate};
use crate::profile::{Report, TopSite};

const MOST_SITES: usize = 2000;

fn table(title: &str, columns: Value, rows: impl Iterator<Item = Value>) -> Value {
    json!({"title": title, "columns": columns, "rows": rows.collect::<Vec<_>>()})
}

/// A figure to sort by, and its text with the mark of its quality.
fn marked(measured: Option<&Measurement>) -> Value {
    json!(measured.map(|measured| (measured.value.unwrap_or(0), measured.text())))
}

/// The page shows it above the flame graph.
pub fn of_leaks(report: &Report) -> Option<Value> {
    let title = leaks_title(report)?;
    let columns = json!([
        ["rate", "bytes"],
        ["for", "nanoseconds"],
        ["holds", "bytes"],
        ["site ← its callers", "text"],
        ["evidence", "text"],
        ["program", "text"]
    ]);
    let rows = report.leaks.iter().map(|leak| {
        let (speed, age_ns) = (leak.growth.bytes_per_second, leak.growth.age_ns);
        let (site, evidence) =
            (SiteName::of(&leak.frames, leak.own.as_ref()).whole(), service::evidence(leak).join("; "));
        let [site, evidence, program] = [&site, &evidence, &leak.program].map(|text| printable(text));
        json!([[speed, rate(speed)], [age_ns, age(age_ns)], leak.live_bytes, site, evidence, program])
    });
    Some(table(title, columns, rows))
}

pub fn of(report: &Report) -> Vec<Value> {
    let metrics = [
        Metric::PeakFootprint,
        Metric::EndFootprint,
        Metric::PeakRss,
        Metric::PeakHeap,
        Metric::WallTime,
        Metric::CpuTime,
    ];
    let columns = metrics.iter().map(|metric| json!([metric, metric.unit()]));
    let columns = columns.chain([json!(["at job's peak", "bytes"]), json!(["pid", "id"]), json!(["program", "text"])]);
    let processes = report.processes.iter().map(|process| {
        let figures = metrics.iter().map(|metric| marked(process.metrics.get(metric)));
        let rest = [json!(process.share_at_peak_bytes), json!(process.pid), json!(printable(&process.label))];
        figures.chain(rest).collect()
    });
    let mappings = report.mappings.iter().map(|mapping| {
        let kind = if mapping.file_backed { "file-backed" } else { "memory" };
        json!([mapping.peak_resident_bytes, mapping.peak_mapped_bytes, kind, printable(&mapping.name)])
    });
    let files = report.shared_files.iter().map(|file| json!([file.bytes, printable(&file.path)]));
    let metric = report.shown_metric();
    let site_row = |site: &TopSite| {
        let name = SiteName::of(&site.frames, site.own.as_ref()).whole();
        json!([site.value, printable(&name), printable(&site.program)])
    };
    let grown = report.own_kill().and_then(|kill| kill.post_mortem.as_ref()).into_iter().flat_map(|it| &it.grown);
    let kills = report.oom_kills.iter().map(|kill| json!([kill.at_ns, printable(&service::post_mortem(report, kill))]));
    let starts = report.starts.iter().map(|start| {
        let course = printable(&format!("{} {}", start.program, service::start_outcome(start)));
        json!([start.number, start.start_ns, start.peak_footprint_bytes, start.pid, course])
    });
    let site_columns = json!([["size", "bytes"], ["site ← its callers", "text"], ["program", "text"]]);
    vec![
        table(
            &format!("What holds {metric}, by own code"),
            site_columns.clone(),
            report.own_sites.get(&metric).into_iter().flatten().map(site_row),
        ),
        table("What had been growing", site_columns, grown.map(site_row)),
        table("OOM kills", json!([["at", "nanoseconds"], ["victim", "text"]]), kills),
        table(
            "Starts",
            json!([["start", "id"], ["at", "nanoseconds"], ["peak", "bytes"], ["pid", "id"], ["program", "text"]]),
            starts,
        ),
        table("Processes", columns.collect(), processes),
        table(
            "Mappings, each at its own peak",
            json!([["resident", "bytes"], ["mapped", "bytes"], ["kind", "text"], ["name", "text"]]),
            mappings,
        ),
        table("Files in memory at the peak", json!([["size", "bytes"], ["path", "text"]]), files),
    ]
}

pub fn of_diff(diff: &Diff) -> Vec<Value> {
    let columns = |metric: Metric, name: &str| {
        json!([["change", metric.unit()], ["before", metric.unit()], ["after", metric.unit()], [name, "text"]])
    };
    let row =
        |change: Change, name: &str| json!([change.growth() as f64, change.before, change.after, printable(name)]);
    let sites = (diff.own_sites.iter().take(MOST_SITES)).map(|site| {
        row(site.change, &format!("{}: {}", site.program, SiteName::of(&site.frames, site.own.as_ref()).whole()))
    });
    let processes = diff.processes.iter().map(|process| row(process.change, &process.name));
    let kinds = diff.kinds.iter().map(|&(name, change)| row(change, name));
    vec![
        table(&format!("Sites that changed in {}", diff.view.metric), columns(diff.view.metric, "site"), sites),
        table("Processes that changed in peak_footprint", columns(Metric::PeakFootprint, "program"), processes),
        table("Kinds of memory that changed", columns(Metric::PeakFootprint, "kind"), kinds),
    ]
}
