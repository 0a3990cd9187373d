//! The format of Valgrind's massif, for `ms_print` and massif-visualizer: one metric over time, with stacks.

use std::io::{Result, Write};

use super::flame::{self, Branch, Order};
use super::text::{command_line, printable};
use crate::metric::Metric;
use crate::profile::{Leaf, Profile, Sample, Site, Stretch, View};

/// The metrics that have both stacks and a timeline.
pub const METRICS: [Metric; 4] = [Metric::PeakFootprint, Metric::PeakAnon, Metric::PeakRss, Metric::PeakHeap];
/// So many snapshots have stacks, beside the peak.
const DETAILED: u128 = 50;

#[derive(Clone, Copy)]
enum Kind<'a> {
    Empty,
    Detailed(&'a Stretch),
    Peak,
}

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
    let shown = profile.report.focus.as_ref().map_or(0..=u64::MAX, |focus| focus.start_ns..=focus.end_ns);
    // The parts of a stretch can be highest at different moments, and their sum above the true peak.
    let levels = profile.timeline.iter().filter(|sample| shown.contains(&sample.at_ns));
    let levels = levels.map(|sample| (sample.at_ns, level(sample, view.metric).min(peak), Kind::Empty));
    // In the middle of a release, sites can still have more than the level.
    let fits = |stretch, bytes| (parts(profile, stretch, view).map(|(_, part)| part).sum()..=peak).contains(&bytes);
    let details = detailed(profile, view.metric).filter(|&(it, bytes)| it.highest.at_ns != peak_ns && fits(it, bytes));
    let details = details.map(|(stretch, bytes)| (stretch.highest.at_ns, bytes, Kind::Detailed(stretch)));
    let mut snapshots = Vec::from_iter(levels.chain(details).chain([(peak_ns, peak, Kind::Peak)]));
    snapshots.sort_by_key(|&(at_ns, ..)| at_ns);
    for (number, (at_ns, bytes, kind)) in snapshots.into_iter().enumerate() {
        writeln!(out, "#-----------\nsnapshot={number}\n#-----------\ntime={}", at_ns.div_ceil(1_000_000))?;
        write!(out, "mem_heap_B={bytes}\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=")?;
        match kind {
            Kind::Empty => writeln!(out, "empty")?,
            Kind::Detailed(stretch) => {
                let mut tree = flame::tree(profile, parts(profile, stretch, view), Order::CalleesFirst);
                tree[0].value = bytes;
                writeln!(out, "detailed").and_then(|()| write_tree(&tree, view.metric, 100, out))?;
            }
            Kind::Peak => {
                let tree = flame::tree(profile, profile.parts(view), Order::CalleesFirst);
                writeln!(out, "peak").and_then(|()| write_tree(&tree, view.metric, 1000, out))?;
            }
        }
    }
    Ok(())
}

/// The highest stretch in each equal part of the run. Only the footprint has sites over time, and so its anonymous part.
fn detailed(profile: &Profile, metric: Metric) -> impl Iterator<Item = (&Stretch, u64)> {
    let wall_ns = u128::from(profile.report.value(Metric::WallTime).unwrap_or(0).max(1));
    let part = move |stretch: &Stretch| u128::from(stretch.highest.at_ns) * DETAILED / wall_ns;
    let bytes = move |stretch: &Stretch| match metric {
        Metric::PeakFootprint => Some(stretch.highest.totals.footprint_bytes()),
        Metric::PeakAnon => Some(stretch.summed_anon_bytes),
        _ => None,
    };
    profile.course.stretches.chunk_by(move |first, second| part(first) == part(second)).filter_map(move |stretches| {
        let highest = stretches.iter().max_by_key(|stretch| bytes(stretch))?;
        Some((highest, bytes(highest).filter(|&bytes| bytes > 0)?))
    })
}

fn parts<'a>(profile: &'a Profile, stretch: &'a Stretch, view: View) -> impl Iterator<Item = (&'a Site, u64)> {
    let is_anon = |site: &Site| {
        let name = &*profile.calls.frame(site.stack).name;
        name != "[page tables]" && Leaf::parse(name).is_none_or(|leaf| leaf == Leaf::Copy)
    };
    let all = stretch.highest.sites.iter().map(move |part| (&profile.sites[part.site()], part.bytes(view.blame)));
    all.filter(move |&(site, bytes)| bytes > 0 && (view.metric.is_footprint() || is_anon(site)))
}

/// Branches of less than one part in `smallest` are joined, and with them what the root has beyond its branches.
fn write_tree(tree: &[Branch], metric: Metric, smallest: u64, out: &mut dyn Write) -> Result<()> {
    enum Line {
        Branch(usize),
        Rest { bytes: u64, places: usize },
    }
    let mut pending = vec![(Line::Branch(0), 0)];
    while let Some((line, depth)) = pending.pop() {
        out.write_all(" ".repeat(depth).as_bytes())?;
        let branch = match line {
            Line::Branch(index) => &tree[index],
            Line::Rest { bytes, places } => {
                let percent = 100.0 / smallest as f64;
                writeln!(out, "n0: {bytes} in {places} places, all below massif's threshold ({percent:.2}%)")?;
                continue;
            }
        };
        let large = branch.children.partition_point(|&child| tree[child].value >= tree[0].value / smallest);
        let (large, small) = branch.children.split_at(large);
        // A child always holds part of its parent, so these sums cannot overflow.
        let sum = |children: &[usize]| children.iter().map(|&child| tree[child].value).sum::<u64>();
        let bytes = if depth == 0 { branch.value - sum(large) } else { sum(small) };
        pending.extend((bytes > 0).then_some((Line::Rest { bytes, places: small.len().max(1) }, depth + 1)));
        pending.extend(large.iter().rev().map(|&child| (Line::Branch(child), depth + 1)));
        write!(out, "n{}: {} ", large.len() + usize::from(bytes > 0), branch.value)?;
        match depth {
            0 => writeln!(out, "({metric}) by call site")?,
            _ => writeln!(out, "0x0: {}", printable(&branch.step.name()))?,
        }
    }
    Ok(())
}
