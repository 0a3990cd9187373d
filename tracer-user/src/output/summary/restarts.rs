//! The summary's tables of a service's starts, and of its OOM kills.

use crate::metric::{Metric, count, duration, size};
use crate::output::service::{post_mortem, start_outcome};
use crate::output::text::table;
use crate::profile::Report;

/// `3 starts`, or `The latest 5 of 12 starts`
fn title(shown: usize, all: u64, what: &str) -> String {
    if shown as u64 == all { format!("{all} {what}") } else { format!("The latest {shown} of {} {what}", count(all)) }
}

pub fn starts(report: &Report, most: usize) -> String {
    let Some(last) = report.starts.last().filter(|last| last.number > 1 || last.end_ns.is_some()) else {
        return String::new();
    };
    let shown = &report.starts[report.starts.len().saturating_sub(most)..];
    let mut rows = vec![["start", "at", "for", "peak", "pid", "program"].map(String::from)];
    rows.extend(shown.iter().map(|start| {
        let end_ns = start.end_ns.or(report.value(Metric::WallTime)).unwrap_or(0);
        let ([at, time], peak) =
            ([start.start_ns, end_ns.saturating_sub(start.start_ns)].map(duration), start.peak_footprint_bytes);
        let course = format!("{} {}", start.program, start_outcome(start));
        [start.number.to_string(), at, time, size(peak), start.pid.to_string(), course]
    }));
    let what = if last.number == 1 { "start" } else { "starts" };
    format!("{}\n{}", title(shown.len(), last.number, what), table(">>>>><", &rows))
}

/// One kill has a warning, and a report of its own.
pub fn kills(report: &Report, most: usize) -> String {
    if report.oom_kills.len() < 2 || report.own_kill().is_some() {
        return String::new();
    }
    let shown = &report.oom_kills[report.oom_kills.len().saturating_sub(most)..];
    let rows = Vec::from_iter(shown.iter().map(|kill| [duration(kill.at_ns), post_mortem(report, kill)]));
    format!("{}\n{}", title(shown.len(), report.oom_kill_count(), "OOM kills"), table("><", &rows))
}
