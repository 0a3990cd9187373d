//! Random programs, whose footprint is compared with what their cgroup counts.

use std::path::Path;

use crate::support::*;

/// `FIRST..END`: the seeds to try in place of the usual few.
const SEEDS: &str = "TRACER_TESTS_SEEDS";
const STEPS: usize = 40;
/// As in `scripted.c`.
const PROCESSES: u64 = 6;
const SLOTS: u64 = 4;
/// To make a region that is private, populated, shared or from malloc; to touch, read, discard or unmap one; to write or
/// close a memory file; to fork and to exit. The more often a letter stands here, the likelier it is.
const ACTIONS: &[u8] = b"mmpshhttttttrduuwcffx";

pub fn tests() -> Vec<Test> {
    tests![[Need::Root, CHARGES] the_footprint_is_what_the_cgroup_counts]
}

fn script(random: &mut Random) -> Vec<String> {
    let (mut live, mut steps) = (vec![0], Vec::new());
    while steps.len() < STEPS {
        let (process, action) = (*random.pick(&live), *random.pick(ACTIONS) as char);
        let mut number = 1 + random.below(8);
        match (action, (1..PROCESSES).find(|free| !live.contains(free))) {
            ('f', Some(free)) => {
                live.push(free);
                number = free;
            }
            ('x', _) if process != 0 => live.retain(|&other| other != process),
            ('f' | 'x', _) => continue,
            _ => {}
        }
        steps.push(format!("{process} {action} {} {number}\n", random.below(SLOTS)));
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

/// Returns the largest difference.
fn compare(bench: &Bench, program: &str, seed: u64) -> u64 {
    let heap: &[&str] = if seed.is_multiple_of(4) { &[] } else { &["--no-heap", "--no-stacks"] };
    let mut tracer = Started::new(&mut bench.runner(&[&["--memory-limit", "2GiB"], heap].concat(), &[program]));
    let pid = tracer.hear("pid ")[4..].parse().unwrap();
    let (mount, inside) = cgroup_of(pid, "cgroup").or_else(|| cgroup_of(pid, "cgroup2")).unwrap();
    // No step both adds and releases memory, so the peak is at the end of one.
    let take = |step: &String| {
        tracer.say(step);
        tracer.hear("done");
        counted_bytes(&mount.join(&inside))
    };
    let levels: Vec<u64> = script(&mut Random::new(seed)).iter().map(take).collect();
    let run = bench.report(tracer, 0);
    let measured = &run.report["metrics"]["peak_footprint"];
    let bound = measured["error_bound"].as_u64().filter(|&bound| bound < MIB && heap.is_empty());
    assert!(measured["quality"] == "exact" || bound.is_some(), "seed {seed}: {measured}");
    // The cgroup's figures lag by up to 64 pages for each CPU.
    let allowed = std::thread::available_parallelism().unwrap().get() as u64 * 256 * KIB + bound.unwrap_or(0);
    let moments =
        [(&run.report["at_peak"]["peak_footprint"], levels.iter().max()), (&run.report["at_end"], levels.last())];
    let differences = moments.map(|(parts, counted)| {
        let traced = parts["anon_bytes"].as_u64().unwrap() + parts["shmem_bytes"].as_u64().unwrap();
        let difference = traced.abs_diff(*counted.unwrap());
        assert!(difference <= allowed, "seed {seed}: the cgroup counts {counted:?}, and tracer {parts}");
        difference
    });
    differences[0].max(differences[1])
}

fn the_footprint_is_what_the_cgroup_counts(bench: &Bench) {
    let seeds = std::env::var(SEEDS).unwrap_or("0..8".into());
    let [first, end] = <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse().unwrap());
    let program = bench.build("scripted");
    let largest = (first..end).map(|seed| compare(bench, &program, seed)).max().unwrap();
    println!("The largest difference for the seeds {seeds} is {} KiB.", largest / KIB);
}
