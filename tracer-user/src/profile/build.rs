//! A build's worst case: its largest steps, all at once. Which steps overlap changes from run to run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::process::{Process, StartedBy};
use super::report::Report;
use crate::metric::Metric;

const BUILDERS: [&str; 9] = ["make", "gmake", "ninja", "samu", "cargo", "cmake", "meson", "scons", "b2"];

pub struct WorstCase {
    pub jobs: usize,
    /// As many, if it has that many.
    pub steps: usize,
    pub bytes: u64,
}

/// The number in `-j8`, `-sj 8`, `--jobs=8` or `--parallel 8`.
fn jobs(command: &[String]) -> Option<usize> {
    command.iter().enumerate().rev().find_map(|(index, word)| {
        let long = ["--jobs", "--parallel"].iter().find_map(|flag| word.strip_prefix(flag));
        let short =
            || word.strip_prefix('-')?.split_once('j').filter(|(flags, _)| flags.chars().all(|it| "ksB".contains(it)));
        let rest = long.or(short().map(|(_, rest)| rest))?.trim_start_matches('=');
        if rest.is_empty() { command.get(index + 1)? } else { rest }.parse().ok().filter(|&jobs| jobs > 0)
    })
}

fn is_builder(process: &Process) -> bool {
    BUILDERS.contains(&process.name())
}

/// A step is a program that a builder has started, with all that it starts in turn, up to the next builder.
fn steps(report: &Report) -> Vec<Vec<&Process>> {
    let (mut roots, mut steps) = (BTreeMap::<u32, u32>::new(), BTreeMap::<u32, Vec<_>>::new());
    for process in report.processes.iter().filter(|process| !is_builder(process)) {
        let parent = process.parent_id.and_then(|id| report.processes.get(id as usize));
        let inherited = || roots.get(&parent?.id).copied();
        // A long table has dropped some parents.
        let is_root = parent.map_or(process.id != 0, is_builder);
        if let Some(root) = if is_root { Some(process.id) } else { inherited() } {
            roots.insert(process.id, root);
            steps.entry(root).or_default().push(process);
        }
    }
    steps.into_values().collect()
}

/// The highest sum of the weights that last from a start to an end.
fn highest_sum(spans: impl Iterator<Item = (u64, u64, u64)>) -> u64 {
    let changes = spans.flat_map(|(start, end, weight)| [(start, i128::from(weight)), (end, -i128::from(weight))]);
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable();
    let sums = changes.into_iter().scan(0, |sum, (_, change)| {
        *sum += change;
        Some(*sum)
    });
    sums.max().map_or(0, |sum| sum.try_into().unwrap_or(u64::MAX))
}

/// At the number of jobs that the build was given. Otherwise at as many as ran at once, or `least_jobs` if that is more.
/// `None` for any other command.
pub fn worst_case(report: &Report, least_jobs: u64) -> Option<WorstCase> {
    let builders = || report.processes_with_memory().filter(|it| is_builder(it) && it.started_by != StartedBy::Fork);
    let (steps, end) = (steps(report), |process: &Process| process.end_ns.unwrap_or(u64::MAX));
    let own = builders().map(Process::own_peak_bytes).max().filter(|_| steps.len() > 1)?;
    let whole = |step: &Vec<&Process>| (step[0].start_ns, step.iter().map(|process| end(process)).fold(0, u64::max), 1);
    // A step that only waits for another builder takes no job.
    let callers = BTreeSet::from_iter(builders().filter_map(|builder| builder.parent_id));
    let working = steps.iter().filter(|step| !step.iter().any(|process| callers.contains(&process.id)));
    let at_once = highest_sum(working.map(whole)).max(least_jobs);
    let jobs = builders().find_map(|process| jobs(&process.command)).unwrap_or(at_once as usize);
    let peak = |step: &Vec<&Process>| highest_sum(step.iter().map(|it| (it.start_ns, end(it), it.own_peak_bytes())));
    let mut peaks = Vec::from_iter(steps.iter().map(peak));
    peaks.sort_by_key(|&bytes| Reverse(bytes));
    peaks.truncate(jobs);
    let bytes = peaks.iter().copied().fold(own, u64::saturating_add);
    Some(WorstCase { jobs, steps: peaks.len(), bytes: bytes.max(report.value(Metric::PeakFootprint)?) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_read_in_every_spelling() {
        let read = |line: &str| jobs(&Vec::from_iter(line.split(' ').map(String::from)));
        for line in
            ["make -j8", "make -sj 8 all", "cargo build --jobs=8", "cmake --build . --parallel 8", "make -j2 -j8"]
        {
            assert_eq!(read(line), Some(8), "{line}");
        }
        assert_eq!(["make -j all", "make -Cproj8", "make -j0"].map(read), [None; 3]);
    }
}
