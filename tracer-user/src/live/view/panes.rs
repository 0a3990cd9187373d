//! The view's three tables, as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::own::{Depth, Own};
use crate::metric::{Metric, count, size};
use crate::output::service::evidence;
use crate::output::site_name::SiteName;
use crate::output::text::{age, command_line, printable, rate, without_build_id};
use crate::profile::{Blame, Frame, NodeId, Process, Profile, Site, View};

const MOST_ROWS: usize = 100;

#[derive(Default)]
pub struct Pane {
    pub title: String,
    /// The last column is text, and the others are figures.
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
    /// What stands in place of no rows.
    pub absence: &'static str,
}

#[derive(Clone)]
pub struct Row {
    pub cells: Vec<String>,
    /// What opening it shows. It also tells the row from the others, from one profile to the next.
    pub details: Vec<String>,
    /// Shown above those. They change as time passes.
    pub remarks: Vec<String>,
    pub is_leak: bool,
}

/// Which sites are shown.
#[derive(Clone, Copy)]
pub struct Choice {
    pub blame: Blame,
    pub files: bool,
}

/// Sites of one program with the same stack are one row.
fn key<'a>(profile: &'a Profile, site: &Site) -> (&'a str, NodeId) {
    (profile.program(site), site.stack)
}

fn site_row(profile: &Profile, site: &Site, name: &SiteName, mut cells: Vec<String>) -> Row {
    let frame = |frame: &Frame| match &frame.source {
        Some((file, line)) => format!("  {}  {file}:{line}", frame.name),
        None => format!("  {}  {}", without_build_id(&frame.name), frame.module.as_deref().unwrap_or_default()),
    };
    let (program, chain) = (profile.program(site), name.whole());
    cells.push(printable(&if profile.report.has_several_programs() { format!("{program}: {chain}") } else { chain }));
    let stack = profile.calls.stack(site.stack).map(frame);
    let details = [format!("Stack in {program}, innermost call first")].into_iter().chain(stack);
    Row { cells, details: details.map(|line| printable(&line)).collect(), remarks: Vec::new(), is_leak: false }
}

fn site_pane(profile: &Profile, what: &str, blame: Blame, absence: &'static str) -> Pane {
    let by = match blame {
        Blame::Allocation => "allocation",
        Blame::Touch => "first touch (sampled)",
    };
    let absence = if profile.report.settings.stacks { absence } else { "There are no sites with --no-stacks." };
    Pane { title: format!("{what} sites, by {by}"), absence, ..Pane::default() }
}

/// The trends of the sites in one row, together.
struct Growth<'a> {
    site: &'a Site,
    bytes_per_second: u64,
    live_bytes: u64,
    /// For how long it has kept growing, if it has.
    age_ns: Option<u64>,
}

pub fn growing(profile: &Profile, Choice { blame, files }: Choice) -> Pane {
    let mut stacks = BTreeMap::new();
    for trend in profile.trends.iter().filter(|trend| trend.blame == blame) {
        let site = &profile.sites[trend.site];
        if files || !site.file_backed {
            let none = Growth { site, bytes_per_second: 0, live_bytes: 0, age_ns: None };
            let sum = stacks.entry(key(profile, site)).or_insert(none);
            sum.bytes_per_second += trend.rate();
            sum.live_bytes += trend.live_bytes;
            sum.age_ns = sum.age_ns.max(trend.sustained.map(|sustained| sustained.age_ns));
        }
    }
    let mut stacks = Vec::from_iter(stacks.into_values());
    stacks.sort_by_key(|growth| Reverse(growth.bytes_per_second));
    let own = Own::of(profile);
    let rows = stacks.into_iter().take(MOST_ROWS).map(|Growth { site, bytes_per_second, live_bytes, age_ns }| {
        let (program, frames) = (profile.program(site), profile.inner_frames(site));
        let leak = profile.report.leaks.iter().find(|leak| leak.program == program && leak.frames == frames);
        let age = leak.and(age_ns).map(age);
        let name = SiteName::of(&frames, own.code(&[(site, live_bytes)]).as_ref());
        Row {
            is_leak: age.is_some(),
            remarks: leak.into_iter().flat_map(evidence).map(|line| printable(&line)).collect(),
            ..site_row(profile, site, &name, vec![rate(bytes_per_second), age.unwrap_or_default(), size(live_bytes)])
        }
    });
    Pane {
        columns: &["rate", "leak for", "holds", "site"],
        rows: rows.collect(),
        ..site_pane(profile, "Growing", blame, "Nothing has grown in the last ten seconds.")
    }
}

pub fn largest(profile: &Profile, Choice { blame, files }: Choice) -> Pane {
    let metric = if files { Metric::EndRss } else { Metric::EndFootprint };
    let rows =
        Own::of(profile).rows(View { metric, blame }, Depth::Innermost, MOST_ROWS).into_iter().map(|(row, largest)| {
            site_row(profile, largest, &SiteName::of(&row.frames, row.own.as_ref()), vec![size(row.value)])
        });
    Pane {
        columns: if files { &["resident", "site"] } else { &["footprint", "site"] },
        rows: rows.collect(),
        ..site_pane(profile, "Largest", blame, "Nothing is resident.")
    }
}

pub fn processes(profile: &Profile) -> Pane {
    let mut running: Vec<_> = profile.report.processes.iter().filter(|process| process.end_ns.is_none()).collect();
    running.sort_by_key(|process| Reverse(process.value(Metric::EndFootprint)));
    let row = |process: &&Process| {
        let metrics = [Metric::EndFootprint, Metric::PeakFootprint, Metric::EndRss];
        let figures = metrics.into_iter().map(|metric| process.metrics[&metric].text());
        let details = [format!("Process {}: {}", process.pid, process.executable), command_line(&process.command)];
        Row {
            cells: figures.chain([process.pid.to_string(), printable(&process.label)]).collect(),
            details: details.iter().map(|line| printable(line)).collect(),
            remarks: Vec::new(),
            is_leak: false,
        }
    };
    Pane {
        title: format!("Processes: {}", count(running.len() as u64)),
        columns: &["footprint", "peak", "RSS", "pid", "program"],
        rows: running.iter().take(MOST_ROWS).map(row).collect(),
        absence: "None is running.",
    }
}
