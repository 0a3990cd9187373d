//! The gate's verdict for a terminal.

use crate::compare::gate::{Check, Finding, Verdict};
use crate::metric::{Unit, count};
use crate::output::text::{ending, table};

pub fn render(verdict: &Verdict) -> String {
    let conclusion = match verdict.status() {
        0 => "passed".to_owned(),
        1 => "failed: over a limit".to_owned(),
        3 if verdict.exit.oom_killed => "failed: the OOM killer ended a process".to_owned(),
        3 => format!("failed: the command {}", ending(verdict.exit)),
        _ => "failed: a limit could not be verified".to_owned(),
    };
    let header = ["", "metric", "measured", "limit", ""].map(String::from);
    let rows: Vec<_> = [header].into_iter().chain(verdict.checks.iter().map(row)).collect();
    format!("{}tracer: the gate {conclusion}\n", table("<<>><", &rows))
}

fn row(check: &Check) -> [String; 5] {
    let (unit, most) = (check.limit.metric.unit(), check.limit.most);
    let gap = unit.format(check.measured.value.unwrap_or(0).abs_diff(most));
    let reason = check.measured.reason.as_deref().unwrap_or_default();
    let (mark, note) = match check.finding {
        Finding::Within => ("ok", format!("{gap} to spare")),
        Finding::ProbablyWithin => ("ok", format!("{gap} to spare; warning: approximate ({reason})")),
        Finding::Unverified => ("UNVERIFIED", format!("{}: {reason}", check.measured.quality.name())),
        Finding::Over => ("OVER", format!("by {gap}")),
    };
    // `M` is binary here and decimal in Kubernetes, so the limit is shown as it was understood.
    let exactly = if unit == Unit::Bytes && most >= 1024 { format!(" ({} bytes)", count(most)) } else { String::new() };
    [mark.to_owned(), check.limit.metric.to_string(), check.measured.text(), unit.format(most) + &exactly, note]
}
