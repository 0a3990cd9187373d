//! A build's worst case: its largest steps, all at once. Which steps overlap changes from run to run.

use std::cmp::Reverse;

use crate::metric::Metric;
use crate::profile::{Process, Report, StartedBy};

const BUILDERS: [&str; 9] = ["make", "gmake", "ninja", "samu", "cargo", "cmake", "meson", "scons", "b2"];

pub struct WorstCase {
    pub jobs: usize,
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

/// At the number of jobs that the build was given, or else at one for each CPU. `None` for any other command.
pub fn worst_case(report: &Report) -> Option<WorstCase> {
    let is_builder = |process: &&Process| BUILDERS.contains(&process.name());
    let (builders, mut steps): (Vec<_>, Vec<_>) = report.processes_with_memory().partition(is_builder);
    let builders = Vec::from_iter(builders.into_iter().filter(|process| process.started_by != StartedBy::Fork));
    let jobs = builders.iter().find_map(|process| jobs(&process.command)).unwrap_or(report.system.cpus as usize);
    steps.sort_by_key(|process| Reverse(process.own_peak_bytes()));
    let own = builders.iter().map(|process| process.own_peak_bytes()).max().filter(|_| steps.len() > 1)?;
    let bytes = steps.iter().take(jobs).map(|process| process.own_peak_bytes()).fold(own, u64::saturating_add);
    Some(WorstCase { jobs, bytes: bytes.max(report.value(Metric::PeakFootprint)?) })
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
