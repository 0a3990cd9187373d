//! The targets that the comparison can judge. One whose tools were not asked for is left out.

use super::row::Row;
use super::{Tool, Workload};
use crate::bench::Targets;
use crate::bench::table::MIB;

const REAL_PROGRAMS: [Workload; 5] =
    [Workload::Objects, Workload::Pandas, Workload::Index, Workload::Templates, Workload::Make];

pub fn judge(rows: &[Row], targets: &mut Targets) {
    for row in rows {
        for (tool, goal, base) in time_goals(row.workload) {
            if let Some((seconds, base_seconds)) = row.seconds(tool).zip(row.least_seconds(base)) {
                targets.at_most(&title(tool, row), goal, &format!("× {}", base.title()), seconds / base_seconds);
            }
        }
        for (tool, goal) in [(Tool::Default, 60.0), (Tool::NoHeap, 40.0)] {
            if let Some(seconds) = row.seconds(tool).filter(|_| row.workload == Workload::True) {
                targets.at_most(&title(tool, row), goal, "ms", seconds * 1e3);
            }
        }
        for &(tool, _) in row.cells.iter().filter(|(tool, _)| tool.is_tracer() && row.seconds(*tool).is_none()) {
            targets.add(&title(tool, row), "finishes", "it did not", false);
        }
        if let Some(bytes) = row.own_bytes(Tool::Default) {
            targets.at_most(&format!("tracer's own peak on {}", row.workload.title()), 100.0, "MiB", bytes / MIB);
        }
    }
}

fn title(tool: Tool, row: &Row) -> String {
    format!("{} on {}", tool.title(), row.workload.title())
}

/// A tool, and at most how many times as long as another it may take.
fn time_goals(workload: Workload) -> Vec<(Tool, f64, Tool)> {
    let mut goals = match workload {
        Workload::True => return Vec::new(),
        Workload::Index => vec![(Tool::Ptrace, 1.3, Tool::Native)],
        Workload::StormFaults => vec![(Tool::NoHeap, 1.2, Tool::Native)],
        Workload::Processes => vec![(Tool::Default, 1.5, Tool::Native)],
        _ => Vec::new(),
    };
    if REAL_PROGRAMS.contains(&workload) {
        let bases = [(1.1, Tool::Native), (1.0, Tool::Heaptrack), (1.0, Tool::Memray)];
        goals.extend(bases.map(|(goal, base)| (Tool::Default, goal, base)));
    }
    goals.push((Tool::Heap, 1.2, Tool::Floor));
    goals
}
