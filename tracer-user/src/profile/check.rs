//! What the rest of tracer takes for granted about a profile, checked for one that comes from a file.

use anyhow::{Result, ensure};

use super::{Blame, CallTree, Composition, Profile, Report, View};
use crate::metric::{Measurement, Metric, Metrics, Quality};

/// A metric that the file lacks, as one from before that metric does, becomes `unavailable`.
fn metrics(metrics: &mut Metrics, expected: impl Iterator<Item = Metric>) -> Result<()> {
    for (metric, measured) in metrics.iter() {
        ensure!(measured.unit == metric.unit(), "{metric} has the wrong unit");
        ensure!(
            measured.value.is_none() == (measured.quality == Quality::Unavailable),
            "{metric} must be null if its quality is unavailable, and only then"
        );
    }
    for metric in expected {
        metrics.entry(metric).or_insert_with(|| Measurement::unavailable(metric, "it is not in the file"));
    }
    Ok(())
}

fn can_be_summed(values: impl IntoIterator<Item = u64>) -> bool {
    values.into_iter().try_fold(0, u64::checked_add).is_some()
}

fn composition(at: &Composition) -> Result<()> {
    let kinds = [at.anon_bytes, at.swap_bytes, at.shmem_bytes, at.hugetlb_bytes, at.page_table_bytes, at.file_bytes];
    ensure!(
        can_be_summed(kinds.into_iter().chain([at.locked_bytes, at.kernel_bytes])),
        "the parts of a peak are too large"
    );
    Ok(())
}

pub fn report(report: &mut Report) -> Result<()> {
    metrics(&mut report.metrics, Metric::ALL.iter().copied())?;
    for (index, process) in report.processes.iter_mut().enumerate() {
        ensure!(process.id as usize == index, "the process at index {index} has the id {}", process.id);
        ensure!(process.parent_id != Some(process.id), "process {index} is its own parent");
        ensure!(process.end_ns.is_none_or(|end| end >= process.start_ns), "process {index} ends before it starts");
        metrics(&mut process.metrics, Metric::ALL.iter().copied().filter(|metric| metric.is_per_process()))?;
    }
    ensure!(report.metrics.keys().all(|metric| !metric.is_only_of_phases()), "the job has a metric of phases");
    for phase in &mut report.phases {
        ensure!(phase.end_ns.is_none_or(|end| end >= phase.start_ns), "a phase ends before it starts");
        ensure!(phase.limits.iter().all(|it| Metric::OF_PHASES.contains(&it.metric)), "a phase has a foreign limit");
        metrics(&mut phase.metrics, Metric::OF_PHASES.into_iter())?;
    }
    let parents = report.processes.iter().filter_map(|process| process.parent_id);
    let writers = report.shared_files.iter().chain(&report.left_behind).filter_map(|file| file.writer_id);
    let victims = report.oom_kills.iter().map(|kill| kill.process_id);
    let holders = report.oom_kills.iter().flat_map(|kill| &kill.holders).map(|&(id, _)| id);
    let markers = report.phases.iter().map(|phase| phase.process_id);
    for id in parents.chain(writers).chain(victims).chain(holders).chain(markers) {
        ensure!((id as usize) < report.processes.len(), "it refers to process {id}, which it does not list");
    }
    ensure!(
        report.starts.iter().all(|it| it.end_ns.is_none_or(|end| end >= it.start_ns)),
        "a start ends before it begins"
    );
    report.at_peak.values().chain([&report.at_end]).try_for_each(composition)?;
    for (metric, sites) in report.top_sites.iter().chain(&report.own_sites).chain(&report.own_stacks) {
        ensure!(can_be_summed(sites.iter().map(|site| site.value)), "the top sites of {metric} are too large");
    }
    Ok(())
}

fn course(Profile { report, sites, course, .. }: &mut Profile) -> Result<()> {
    ensure!(course.stretches.is_sorted_by_key(|stretch| stretch.start_ns), "its moments are out of order");
    ensure!([0, report.phases.len()].contains(&course.phases.len()), "its phases and their stacks differ in number");
    for list in course.lists() {
        ensure!(list.iter().all(|part| part.site() < sites.len()), "a moment has a site that is not listed");
        let sums = |blame| can_be_summed(list.iter().map(|part| part.bytes(blame)));
        ensure!(Blame::ALL.into_iter().all(sums), "the sites of a moment are too large");
    }
    let snapshots = course.stretches.iter().map(|it| &it.highest).chain(course.phases.iter().map(|it| &it.at_peak));
    snapshots.map(|snapshot| &snapshot.totals).try_for_each(composition)
}

fn tree(calls: &CallTree) -> Result<()> {
    for (index, node) in calls.nodes.iter().enumerate() {
        ensure!(node.0.is_none_or(|caller| (caller.0 as usize) < index), "stack {index} comes before its caller");
        ensure!((node.1 as usize) < calls.frames.len(), "stack {index} has no frame");
    }
    Ok(())
}

pub fn profile(profile: &mut Profile) -> Result<()> {
    report(&mut profile.report)?;
    course(profile)?;
    let Profile { report, timeline, calls, offsets, owners, sites, .. } = &*profile;
    ensure!(timeline.is_sorted_by_key(|sample| sample.at_ns), "its timeline is out of order");
    [calls, offsets].into_iter().try_for_each(tree)?;
    ensure!(owners.iter().all(|owner| (owner.process_id as usize) < report.processes.len()), "an owner has no process");
    for (index, site) in sites.iter().enumerate() {
        ensure!((site.stack.0 as usize) < calls.nodes.len(), "site {index} has no stack");
        ensure!(site.offsets.is_none_or(|it| (it.0 as usize) < offsets.nodes.len()), "site {index} has no offsets");
        ensure!((site.owner as usize) < owners.len(), "site {index} has no owner");
    }
    for view in Metric::ALL.iter().flat_map(|&metric| Blame::ALL.map(|blame| View { metric, blame })) {
        let requests = sites.iter().filter_map(|site| site.requested(view));
        ensure!(
            can_be_summed(sites.iter().map(|site| site.value(view))) && can_be_summed(requests),
            "the sites of {} are too large",
            view.metric
        );
    }
    Ok(())
}
