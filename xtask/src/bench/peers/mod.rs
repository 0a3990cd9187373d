//! Whole commands under each of tracer's modes and each peer, with the tool's start and report.

mod goals;
mod row;
mod tool;
mod workload;

use anyhow::Result;
use clap::ValueEnum;

use self::row::{Outcome, Row};
pub use self::tool::Tool;
pub use self::workload::Workload;
use super::table::{MIB, print_header, print_row};
use super::{Lab, Plan, Targets};

pub fn run(lab: &Lab, plan: &Plan, targets: &mut Targets) -> Result<()> {
    let tools = chosen(&plan.tools, Tool::Native, &[Tool::Massif, Tool::Bpftrace, Tool::Seccomp, Tool::Strace]);
    let titles: Vec<_> = tools.iter().map(|tool| tool.title()).collect();
    let tools: Vec<_> = tools.into_iter().map(|tool| (tool, prepare(lab, plan, tool))).collect();

    println!("\nWall time, as a multiple of the native time.");
    print_header(&[&["Workload"], titles.as_slice()].concat());
    let mut rows = Vec::new();
    for workload in chosen(&plan.workloads, Workload::True, &[Workload::Syscalls]) {
        let row = Row::measure(lab, plan, workload, &tools)?;
        print_cells(&row, time_cell);
        rows.push(row);
    }

    println!("\nEach tool's own peak in MiB, with its BPF maps and without the workload's, which is under native.");
    print_header(&[&["Workload"], titles.as_slice()].concat());
    for row in &rows {
        print_cells(row, |row, tool| row.own_bytes(tool).map_or(String::new(), |bytes| format!("{:.0}", bytes / MIB)));
    }
    rows.iter().flat_map(|row| &row.failures).for_each(|failure| eprintln!("\n{}", failure.trim_end()));
    goals::judge(&rows, targets);
    Ok(())
}

fn chosen<T: ValueEnum + Copy + PartialEq>(asked: &[T], always: T, only_if_asked: &[T]) -> Vec<T> {
    let is_usual = |item: &T| asked.is_empty() && !only_if_asked.contains(item);
    T::value_variants()
        .iter()
        .copied()
        .filter(|item| *item == always || asked.contains(item) || is_usual(item))
        .collect()
}

/// Returns whether the tool can be run.
fn prepare(lab: &Lab, plan: &Plan, tool: Tool) -> bool {
    let prepared = tool.prepare(lab, plan);
    match &prepared {
        Ok(version) => version.iter().for_each(|version| println!("- {version}")),
        Err(error) => eprintln!("{} is left out: {error:#}", tool.title()),
    }
    prepared.is_ok()
}

fn print_cells(row: &Row, cell: impl Fn(&Row, Tool) -> String) {
    let cells = row.cells.iter().map(|&(tool, _)| cell(row, tool));
    print_row(&[row.workload.title().to_owned()].into_iter().chain(cells).collect::<Vec<_>>());
}

fn time_cell(row: &Row, tool: Tool) -> String {
    let [native, seconds] = [Tool::Native, tool].map(|tool| row.least_seconds(tool).unwrap_or(f64::NAN));
    match row.outcome(tool) {
        Some(Outcome::Absent(why)) => (*why).to_owned(),
        Some(Outcome::OutOfTime) => format!("over {:.0} ×", (seconds / native).floor()),
        _ if row.workload == Workload::True => format!("{:.0} ms", seconds * 1e3),
        _ if tool == Tool::Native => format!("{seconds:.2} s"),
        _ if seconds / native < 10.0 => format!("{:.2} ×", seconds / native),
        _ => format!("{:.0} ×", seconds / native),
    }
}
