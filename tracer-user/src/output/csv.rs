//! The process table for a spreadsheet.

use std::io::{Result, Write};

use super::text::{command_line, printable};
use crate::metric::{Metric, Quality};
use crate::profile::{Process, Report};

const COLUMNS: [&str; 11] = [
    "id",
    "parent_id",
    "pid",
    "label",
    "command",
    "start_ns",
    "end_ns",
    "exit_status",
    "inherited_bytes",
    "share_at_peak_bytes",
    "not_exact",
];

/// A spreadsheet would run a cell that starts like a formula.
fn text(cell: &str) -> String {
    let guard = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(cell))
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn cells(process: &Process) -> [String; COLUMNS.len()] {
    let doubted = process.metrics.iter().filter(|(_, measured)| measured.quality != Quality::Exact);
    [
        process.id.to_string(),
        number(process.parent_id),
        process.pid.to_string(),
        text(&process.label),
        text(&command_line(&process.command)),
        process.start_ns.to_string(),
        number(process.end_ns),
        number(process.exit.and_then(|exit| exit.shell_status())),
        process.inherited_bytes.to_string(),
        number(process.share_at_peak_bytes),
        doubted.map(|(metric, measured)| format!("{metric}:{}", measured.quality.name())).collect::<Vec<_>>().join(" "),
    ]
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    // A new column goes last, since scripts pick them by number.
    let first =
        || Metric::ALL.iter().copied().filter(|&metric| metric.is_per_process() && metric != Metric::PeakLocked);
    let metrics = || first().chain([Metric::PeakLocked]);
    let mut table = csv::Writer::from_writer(out);
    table.write_record(COLUMNS.into_iter().chain(metrics().map(Metric::name)))?;
    for process in &report.processes {
        table.write_record(cells(process).into_iter().chain(metrics().map(|metric| number(process.value(metric)))))?;
    }
    table.flush()
}
