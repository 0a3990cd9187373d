//! The format of Valgrind's massif, for `ms_print` and massif-visualizer: one metric over time, and its peak's stacks.

use std::io::{Result, Write};

use super::flame::{self, Order};
use super::text::{command_line, printable};
use crate::metric::Metric;
use crate::profile::{Profile, Sample, View};

/// The metrics that have both stacks and a timeline.
pub const METRICS: [Metric; 4] = [Metric::PeakFootprint, Metric::PeakAnon, Metric::PeakRss, Metric::PeakHeap];
/// Branches of less than one part in this many are joined.
const SMALLEST_SHARE: u64 = 1000;

fn level(sample: &Sample, metric: Metric) -> u64 {
    match metric {
        Metric::PeakFootprint => sample.footprint_bytes,
        Metric::PeakHeap => sample.heap_bytes,
        Metric::PeakAnon => sample.anon_bytes,
        _ => sample.anon_bytes.saturating_add(sample.shmem_bytes).saturating_add(sample.file_bytes),
    }
}

pub fn write(profile: &Profile, view: View, out: &mut dyn Write) -> Result<()> {
    let measured = &profile.report.metrics[&view.metric];
    let (peak_ns, peak) = (measured.at_ns.unwrap_or(0), measured.value.unwrap_or(0));
    writeln!(out, "desc: tracer {} {}", view.metric, measured.text())?;
    writeln!(out, "cmd: {}\ntime_unit: ms", printable(&command_line(&profile.report.command)))?;
    // The parts of a stretch can be highest at different moments, and their sum above the true peak.
    let levels = profile.timeline.iter().map(|sample| (sample.at_ns, level(sample, view.metric).min(peak), false));
    let mut snapshots: Vec<_> = levels.chain([(peak_ns, peak, true)]).collect();
    snapshots.sort_by_key(|&(at_ns, ..)| at_ns);
    for (number, (at_ns, bytes, is_peak)) in snapshots.into_iter().enumerate() {
        writeln!(out, "#-----------\nsnapshot={number}\n#-----------\ntime={}", at_ns.div_ceil(1_000_000))?;
        let kind = if is_peak { "peak" } else { "empty" };
        writeln!(out, "mem_heap_B={bytes}\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={kind}")?;
        if is_peak {
            write_tree(profile, view, out)?;
        }
    }
    Ok(())
}

fn write_tree(profile: &Profile, view: View, out: &mut dyn Write) -> Result<()> {
    enum Line {
        Branch(usize),
        Rest { bytes: u64, places: usize },
    }
    let tree = flame::tree(profile, view, Order::CalleesFirst);
    let mut pending = vec![(Line::Branch(0), 0)];
    while let Some((line, depth)) = pending.pop() {
        out.write_all(" ".repeat(depth).as_bytes())?;
        let branch = match line {
            Line::Branch(index) => &tree[index],
            Line::Rest { bytes, places } => {
                writeln!(out, "n0: {bytes} in {places} places, all below massif's threshold (0.10%)")?;
                continue;
            }
        };
        let large = branch.children.partition_point(|&child| tree[child].value >= tree[0].value / SMALLEST_SHARE);
        let (large, small) = branch.children.split_at(large);
        // A child always holds part of its parent, so this sum cannot overflow.
        let rest = Line::Rest { bytes: small.iter().map(|&child| tree[child].value).sum(), places: small.len() };
        pending.extend((!small.is_empty()).then_some((rest, depth + 1)));
        pending.extend(large.iter().rev().map(|&child| (Line::Branch(child), depth + 1)));
        write!(out, "n{}: {} ", large.len() + usize::from(!small.is_empty()), branch.value)?;
        match depth {
            0 => writeln!(out, "({}) by call site", view.metric)?,
            _ => writeln!(out, "0x0: {}", printable(&branch.step.name()))?,
        }
    }
    Ok(())
}
