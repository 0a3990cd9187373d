//! Mappings as intervals. The kernel's total is checked at each exit, so "exact" vouches for the bookkeeping.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] intervals_survive_splits_moves_and_failures, system_v_segments_come_and_go,
            threads_that_reuse_addresses_keep_the_total_right;
    ]
}

fn intervals_survive_splits_moves_and_failures(bench: &Bench) {
    let run = bench.case("intervals", &[]);
    run.mib("peak_virtual_anon", 200.0..=200.6);
    assert!(!bench.is_ebpf() || run.quality("peak_virtual_anon") == "exact");
}

fn system_v_segments_come_and_go(bench: &Bench) {
    bench
        .case("segment", &[])
        .mib("peak_virtual_anon", 40.0..=40.6)
        .mib("peak_shmem", 39.7..=40.0)
        .mib("peak_footprint", 39.7..=41.0);
}

fn threads_that_reuse_addresses_keep_the_total_right(bench: &Bench) {
    let program = bench.build_with("map_race.c", &[&format!("-DROUNDS={}", rounds(20_000))]);
    let run = bench.run(&[ROOMY_BUFFER], &["sh", "-c", &format!("ulimit -s 1024; exec {program}")]);
    run.mib("peak_virtual_anon", 2.0..=9.0);
    assert_eq!(run.quality("peak_virtual_anon"), "exact");
}
