//! Allocators that a program keeps for itself.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_prefixed_allocator_is_counted, a_stripped_one_is_a_lower_bound, an_unknown_one_is_not_exact;
        [Need::Root, Need::Installed("gcc")] an_inlined_one_has_its_large_blocks_counted;
    ]
}

fn a_prefixed_allocator_is_counted(bench: &Bench) {
    let (flame, run) = bench.flame("peak_heap", &[], &[&bench.build("prefixed_allocator")]);
    run.exactly("heap_allocations", 2).exactly("heap_allocated", 4 * MIB).exactly("peak_heap", 3 * MIB);
    assert_eq!(flame.under(&["main", "keep"]), 3 * MIB);
}

fn an_inlined_one_has_its_large_blocks_counted(bench: &Bench) {
    for (define, quality) in [("-UINLINED", "exact"), ("-DINLINED", "approximate")] {
        bench.tool("gcc", &[&bench.build_with("prefixed_allocator.c", &["-shared", "-fPIC", define]), "-o", "job"]);
        let (flame, run) = bench.flame("peak_heap", &[], &["./job"]);
        assert_eq!((flame.under(&["main", "keep"]), run.quality("peak_heap")), (3 * MIB, quality));
    }
}

fn a_stripped_one_is_a_lower_bound(bench: &Bench) {
    let run = bench.run(&[], &[&bench.build_with("prefixed_allocator.c", &["-s"])]);
    assert_eq!((run.value("peak_heap"), run.quality("peak_heap")), (0, "incomplete"));
    assert!(run.stderr.contains("its own jemalloc with no symbols"), "{}", run.stderr);
}

fn an_unknown_one_is_not_exact(bench: &Bench) {
    let pool = bench.build("pool");
    let run = bench.run(&[], &["sh", "-c", &format!("{pool}; exit")]);
    assert_eq!([run.quality("peak_heap"), run.quality("heap_allocations")], ["approximate"; 2]);
    let rows = run.report["processes"].as_array().unwrap();
    let qualities = [rows.first(), rows.last()].map(|row| &row.unwrap()["metrics"]["peak_heap"]["quality"]);
    assert_eq!(qualities, ["exact", "approximate"]);
    let gate = bench.call(&["gate", "--max", "peak_heap=10MiB", "--", &pool]);
    let (_, verdict) = gate.stderr.rsplit_once("headroom").unwrap();
    assert!(gate.status == 0 && verdict.contains("peak_footprint counts it"), "{verdict}");
}
