//! The targets that the comparison can judge. One whose tools were not asked for is left out.

use super::row::Row;
use super::{Tool, Workload};
use crate::bench::Targets;
use crate::bench::table::MIB;

const REAL_PROGRAMS: [Workload; 4] = [Workload::Objects, Workload::Index, Workload::Templates, Workload::Make];
const ALLOCATION_HEAVY: [Workload; 3] = [Workload::Index, Workload::StormHeap, Workload::Threads];
const PEERS_WITH_STACKS: [Tool; 4] = [Tool::Heaptrack, Tool::Memray, Tool::Massif, Tool::Bpftrace];

/// The first row is that of `true`.
pub fn judge(all_rows: &[Row], targets: &mut Targets) {
    let Some((fixed, rows)) = all_rows.split_first() else { return };
    for (tool, goal) in [(Tool::NoHeap, 100.0), (Tool::Default, 200.0)] {
        if let Some(seconds) = fixed.seconds(tool) {
            targets.at_most(&format!("Fixed cost: {}", tool.title()), goal, "ms", seconds * 1e3);
        }
    }
    for row in rows {
        without_heap(row, fixed, targets);
    }
    for row in rows {
        with_heap(row, targets);
    }
    for row in all_rows {
        for &(tool, _) in row.cells.iter().filter(|(tool, _)| tool.is_tracer() && row.seconds(*tool).is_none()) {
            targets.add(&format!("{} on {}", tool.title(), row.workload.title()), "finishes", "it did not", false);
        }
        if let Some(bytes) = row.own_bytes(Tool::Default) {
            targets.at_most(&format!("tracer's own peak on {}", row.workload.title()), 100.0, "MiB", bytes / MIB);
        }
    }
}

fn without_heap(row: &Row, fixed: &Row, targets: &mut Targets) -> Option<()> {
    let (seconds, native) = (row.seconds(Tool::NoHeap)?, row.seconds(Tool::Native)?);
    let what = format!("`--no-heap` on {}", row.workload.title());
    if REAL_PROGRAMS.contains(&row.workload) {
        let fixed_cost = fixed.seconds(Tool::NoHeap)? - fixed.seconds(Tool::Native)?;
        targets.at_most(&format!("{what}, after the fixed cost"), 1.05, "× native", (seconds - fixed_cost) / native);
    } else if row.workload == Workload::StormFaults {
        targets.at_most(&what, 1.25, "× native", seconds / native);
    } else {
        return None;
    }
    let best_peer = PEERS_WITH_STACKS.iter().filter_map(|&peer| row.least_seconds(peer)).min_by(f64::total_cmp)?;
    targets.at_most(&what, 1.0, "× the fastest peer", seconds / best_peer);
    Some(())
}

fn with_heap(row: &Row, targets: &mut Targets) -> Option<()> {
    let (seconds, what) = (row.seconds(Tool::Default)?, format!("tracer on {}", row.workload.title()));
    if let Some(floor) = row.seconds(Tool::Floor) {
        targets.at_most(&what, 1.25, "× the floor", seconds / floor);
    }
    match (row.workload, row.least_seconds(Tool::Heaptrack)) {
        (Workload::Objects, Some(heaptrack)) => targets.at_most(&what, 1.0, "× heaptrack", seconds / heaptrack),
        (Workload::Index, Some(heaptrack)) => targets.at_most(&what, 1.6, "× heaptrack", seconds / heaptrack),
        _ => {}
    }
    if ALLOCATION_HEAVY.contains(&row.workload) {
        targets.at_least(&what, 3.0, "× as fast as bpftrace", row.least_seconds(Tool::Bpftrace)? / seconds);
    }
    Some(())
}
