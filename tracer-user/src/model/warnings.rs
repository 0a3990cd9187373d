//! What a reader should know before trusting or acting on a profile.

use std::collections::BTreeSet;

use super::runtimes;
use super::sites::Label;
use crate::event::Runtime;
use crate::metric::{Metric, count, duration, size};
use crate::profile::{Frame, Mode, ProbeCost, Profile, Report, Site};
use crate::symbolize::TOO_MANY_STACKS;

/// Smaller amounts are not worth a reader's attention.
const NOTABLE_BYTES: u64 = 16 << 20;
const NOTABLE_NS: u64 = 100_000_000;

pub fn about(profile: &Profile, runtimes: &BTreeSet<Runtime>, killed_by_probes: &[u32]) -> Vec<String> {
    let report = &profile.report;
    let single = [
        probe_deaths(killed_by_probes),
        lost_events(report),
        dear_probes(report.probes, report.value(Metric::WallTime).max(report.value(Metric::CpuTime)).unwrap_or(0)),
        survivors(report),
        blind_heap(profile),
        lazily_freed(report),
        scaled_down(report),
        folded_stacks(profile),
        cut_stacks(report),
    ];
    oom_kills(report).chain(single.into_iter().flatten()).chain(runtimes::warnings(profile, runtimes)).collect()
}

fn oom_kills(report: &Report) -> impl Iterator<Item = String> {
    let name = |id: u32| format!("{} (pid {})", report.processes[id as usize].label, report.processes[id as usize].pid);
    report.oom_kills.iter().take(5).map(move |kill| {
        let processes = kill.holders.iter().map(|&(id, bytes)| format!("{} in {}", size(bytes), name(id)));
        let files = report.shared_files.iter().take(3).map(|file| format!("{} in {}", size(file.bytes), file.path));
        let holders = processes.chain(files).collect::<Vec<_>>().join(", ");
        format!("The kernel's OOM killer ended {}, so the job needs more than these figures show. The memory was held by: {holders}.", name(kill.process_id))
    })
}

fn probe_deaths(pids: &[u32]) -> Option<String> {
    let others = if pids.len() > 1 { format!(" and {} more", pids.len() - 1) } else { String::new() };
    Some(format!(
        "Tracing killed pid {}{others}: the kernel's return probes cannot follow a signal handler that allocates on a signal \
         stack, or forks, during a call of the allocator. --no-heap avoids that.",
        pids.first()?
    ))
}

fn folded_stacks(profile: &Profile) -> Option<String> {
    let is_folded =
        |site: &Site| profile.calls.stack(site.stack).last().and_then(Frame::cut_cause) == Some(TOO_MANY_STACKS);
    profile.sites.iter().any(is_folded).then(|| {
        format!(
            "The job has more distinct stacks than tracer keeps. Later ones have only their innermost frames, under \
             [cut: {TOO_MANY_STACKS}]. Totals are not affected."
        )
    })
}

fn lost_events(report: &Report) -> Option<String> {
    (report.lost_events > 0).then(|| {
        format!(
            "{} events were lost, and the figures marked incomplete are lower bounds. Try a larger --buffer-size, or --no-heap.",
            count(report.lost_events)
        )
    })
}

/// `run_ns` is the wall time, or the CPU time of a job that kept several CPUs busy.
fn dear_probes(probes: ProbeCost, run_ns: u64) -> Option<String> {
    if let Some(at_ns) = probes.removed_at_ns {
        return Some(format!(
            "The heap probes passed --max-overhead and were removed after {}. Heap figures end there; totals are not \
             affected, and stacks are by first touch.",
            duration(at_ns)
        ));
    }
    probes.cost_ns.filter(|&cost_ns| cost_ns >= NOTABLE_NS && cost_ns > run_ns / 4).map(|cost_ns| {
        format!(
            "The heap probes took an estimated {} or more, which is {}% of the run. --no-heap gives the same totals without that cost, with \
             stacks by first touch.",
            duration(cost_ns),
            (cost_ns * 100 / run_ns.max(cost_ns)).min(99)
        )
    })
}

fn survivors(report: &Report) -> Option<String> {
    let alive: Vec<_> = report.processes.iter().filter(|process| process.end_ns.is_none()).collect();
    let ended = report.settings.mode == Mode::Run && report.exit.shell_status().is_some();
    (ended && !alive.is_empty()).then(|| {
        let mut names: Vec<_> =
            alive.iter().take(5).map(|process| format!("{} (pid {})", process.label, process.pid)).collect();
        if alive.len() > names.len() {
            names.push(format!("{} more", alive.len() - names.len()));
        }
        format!("Still running when the command ended, and left running: {}.", names.join(", "))
    })
}

fn blind_heap(profile: &Profile) -> Option<String> {
    let labelled = |label: Label| -> u64 {
        let has_label =
            |site: &&Site| profile.calls.stack(site.stack).take(2).any(|frame| &*frame.name == label.name());
        let sites = profile.sites.iter().filter(has_label);
        sites.map(|site| site.at_peak_anon.held).sum()
    };
    let parts = profile.report.at_peak[&Metric::PeakAnon];
    let explained = parts.heap_bytes.filter(|_| profile.report.settings.stacks)? + labelled(Label::AllocatorSlack);
    let anon = parts.anon_bytes.saturating_sub(labelled(Label::Inherited) + labelled(Label::BeforeAttach));
    (anon >= NOTABLE_BYTES && explained < anon / 2).then(|| {
        format!(
            "The heap explains little of the anonymous memory: at most {} of {}. The rest bypasses malloc, as a pool or a \
             garbage collector does. The totals include it, and --blame touch shows the code that uses it.",
            size(explained),
            size(anon)
        )
    })
}

fn lazily_freed(report: &Report) -> Option<String> {
    let bytes = report.at_peak[&Metric::PeakFootprint].lazily_freed_bytes.max(report.at_end.lazily_freed_bytes);
    (bytes >= NOTABLE_BYTES).then(|| {
        format!(
            "{} was lazily freed (MADV_FREE). It counts as resident, though the kernel can take back what was not written again.",
            size(bytes)
        )
    })
}

fn scaled_down(report: &Report) -> Option<String> {
    let is_notable =
        |(metric, bytes): &(&Metric, &u64)| **bytes > (report.value(**metric).unwrap_or(0) / 100).max(1 << 20);
    report.scaled_down_bytes.iter().find(is_notable).map(|(metric, &bytes)| {
        format!(
            "The stacks of {metric} are scaled down by {}: the kernel took back pages without saying which.",
            size(bytes)
        )
    })
}

fn cut_stacks(report: &Report) -> Option<String> {
    let (cut, guessed) = (report.unwinding.cut.values().sum::<u64>(), report.unwinding.guessed);
    let all = cut + report.unwinding.complete;
    if cut * 20 > all {
        let (cause, _) = report.unwinding.cut.iter().max_by_key(|&(_, allocations)| allocations)?;
        return Some(format!(
            "{} of {} allocations have a cut stack, mostly: {cause}. Totals are not affected.",
            count(cut),
            count(all)
        ));
    }
    (all > 0 && guessed * 20 > all).then(|| {
        format!("The outer frames of {} stacks were taken from similar ones while the collector was busy. Totals are not affected.", count(guessed))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_heap_is_suggested_above_a_quarter_of_the_run() {
        let advice = |cost_ms: u64, run_ms: u64| {
            dear_probes(ProbeCost { cost_ns: Some(cost_ms * 1_000_000), removed_at_ns: None }, run_ms * 1_000_000)
        };
        assert!(advice(300, 1000).is_some_and(|text| text.contains("30% of the run") && text.contains("--no-heap")));
        assert_eq!((advice(250, 1000), advice(20, 25)), (None, None));
    }
}
