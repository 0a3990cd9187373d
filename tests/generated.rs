//! Random programs, whose footprint is compared with what their cgroup counts.

use std::collections::BTreeMap;
use std::path::Path;

use nix::sys::signal::Signal;

use crate::support::*;

/// `FIRST..END`: the seeds to try in place of the usual few.
const SEEDS: &str = "TRACER_TESTS_SEEDS";
const STEPS: usize = 40;
/// As in `scripted.c`.
const PROCESSES: u64 = 6;
const SLOTS: u64 = 4;
/// To make a region that is private, populated, shared or from malloc; to touch, read, lock, discard or unmap one; to write
/// or close a memory file; to lock a file on disk; to fork and to exit. The more often a letter stands here, the likelier it is.
const ACTIONS: &[u8] = b"mmpshhttttttrlduuwcLffx";

pub fn tests() -> Vec<Test> {
    tests![[Need::Root, CHARGES] the_footprint_is_what_the_cgroup_counts]
}

struct Step {
    line: String,
    /// What locked files and pipes hold afterwards. A cgroup does not count them apart from caches.
    other_bytes: u64,
}

/// Only the first process fills pipes, so that none is closed before the end.
fn script(random: &mut Random, steps_with_pipes: usize) -> Vec<Step> {
    // Each live process, with the MiB of the file that it has locked.
    let (mut live, mut piped, mut steps) = (BTreeMap::from([(0, 0)]), 0, Vec::new());
    while steps.len() < STEPS {
        let process = *random.pick(&Vec::from_iter(live.keys().copied()));
        let action = if steps.len() < steps_with_pipes && process == 0 && random.below(8) == 0 {
            'P'
        } else {
            *random.pick(ACTIONS) as char
        };
        let mut number = 1 + random.below(8);
        match (action, (1..PROCESSES).find(|free| !live.contains_key(free))) {
            ('f', Some(free)) => {
                live.insert(free, 0);
                number = free;
            }
            ('x', _) if process != 0 => _ = live.remove(&process),
            ('f' | 'x', _) => continue,
            ('L', _) => _ = live.insert(process, number),
            ('P', _) => piped += number,
            _ => {}
        }
        let line = format!("{process} {action} {} {number}\n", random.below(SLOTS));
        steps.push(Step { line, other_bytes: (live.values().max().unwrap() + piped) * MIB });
    }
    steps
}

/// Anonymous and shared memory, which version 1 calls `rss` and `shmem`.
fn counted_bytes(cgroup: &Path) -> u64 {
    let stat = std::fs::read_to_string(cgroup.join("memory.stat")).unwrap();
    let parts = stat.lines().filter_map(|line| line.split_once(' '));
    parts
        .filter(|(name, _)| ["anon", "rss", "shmem"].contains(name))
        .map(|(_, bytes)| bytes.parse::<u64>().unwrap())
        .sum()
}

/// Returns the level after each step. No step both adds and releases memory, so the peak is among them.
fn take(program: &mut Started, cgroup: &Path, steps: &[Step]) -> Vec<u64> {
    let level_after = |step: &Step| {
        program.say(&step.line);
        program.hear("done");
        counted_bytes(cgroup) + step.other_bytes
    };
    steps.iter().map(level_after).collect()
}

fn run(bench: &Bench, program: &str, flags: &[&str], steps: &[Step]) -> (Run, Vec<u64>) {
    let mut tracer = Started::new(&mut bench.runner(&[&["--memory-limit", "2GiB"], flags].concat(), &[program]));
    let pid = tracer.hear("pid ")[4..].parse().unwrap();
    let (mount, inside) = cgroup_of(pid, "cgroup").or_else(|| cgroup_of(pid, "cgroup2")).unwrap();
    let levels = take(&mut tracer, &mount.join(inside), steps);
    (bench.report(tracer, 0), levels)
}

fn attach_half_way(bench: &Bench, program: &str, flags: &[&str], steps: &[Step]) -> (Run, Vec<u64>) {
    let (cgroup, (earlier, later)) = (Cgroup::with_memory(bench), steps.split_at(STEPS / 2));
    let mut target = cgroup.start(bench, &[program]);
    // Version 1 counts in each cgroup. Version 2 counts in the outer one, which hands no controller on.
    let inner = Some(cgroup.folder.join("inner")).filter(|inner| inner.join("memory.stat").exists());
    let counter = inner.unwrap_or(cgroup.folder.clone());
    let mut levels = take(&mut target, &counter, earlier).split_off(earlier.len() - 1);
    let tracer = cgroup.attach(bench, flags);
    levels.extend(take(&mut target, &counter, later));
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    // The cgroup can be removed only once it is empty.
    target.say("0 e 0 0\n");
    assert_eq!(target.finish().status, 0);
    (run, levels)
}

/// Returns the largest difference.
fn compare(bench: &Bench, program: &str, seed: u64) -> u64 {
    let (has_heap, has_pipes, is_attached) = (seed.is_multiple_of(4), seed % 5 == 2, seed % 3 == 1);
    let flags: &[&str] = if has_heap { &[] } else { &["--no-heap", "--no-stacks"] };
    let trace = if is_attached { attach_half_way } else { run };
    // An attach samples pipes only on a timer, which a whole program can slip past.
    let steps_with_pipes = usize::from(has_pipes) * if is_attached { STEPS / 2 } else { STEPS };
    let (run, levels) = trace(bench, program, flags, &script(&mut Random::new(seed), steps_with_pipes));
    let measured = &run.report["metrics"]["peak_footprint"];
    // Probes have one. So have the pages of libraries that were there before a lock, but that excuses nothing here.
    let bound = measured["error_bound"].as_u64().filter(|&bound| bound < 1024 * page_size());
    let is_sampled = measured["quality"] == "approximate" && (has_pipes || is_attached);
    assert!(measured["quality"] == "exact" || bound.is_some() || is_sampled, "seed {seed}: {measured}");
    // Pipes count from 1 MiB on.
    let allowed =
        cgroup_lag_bytes() + bound.filter(|_| has_heap).unwrap_or(0).min(MIB) + if has_pipes { MIB } else { 0 };
    let moments =
        [(&run.report["at_peak"]["peak_footprint"], levels.iter().max()), (&run.report["at_end"], levels.last())];
    let differences = moments.map(|(parts, counted)| {
        let kinds = ["anon_bytes", "shmem_bytes", "locked_bytes", "kernel_bytes"];
        let difference =
            kinds.iter().map(|kind| parts[kind].as_u64().unwrap()).sum::<u64>().abs_diff(*counted.unwrap());
        assert!(difference <= allowed, "seed {seed}: the cgroup counts {counted:?}, and tracer {parts}, as {measured}");
        difference
    });
    differences[0].max(differences[1])
}

fn the_footprint_is_what_the_cgroup_counts(bench: &Bench) {
    let seeds = std::env::var(SEEDS).unwrap_or("0..8".into());
    let [first, end] = <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse().unwrap());
    let program = bench.build("scripted");
    bench.data(8);
    let largest = (first..end).map(|seed| compare(bench, &program, seed)).max().unwrap();
    println!("The largest difference for the seeds {seeds} is {} KiB.", largest / KIB);
}
