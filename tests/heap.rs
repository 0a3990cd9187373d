//! Heap figures, to the byte.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] every_kind_of_call_counts_once, plain_links_give_the_same_figures, a_static_program_is_probed,
            threads_that_reuse_addresses_keep_the_totals_right, probes_go_on_the_allocator_that_is_mapped,
            a_program_without_malloc_is_not_reported_as_zero, other_processes_get_no_probes,
            exceptions_longjmp_and_seccomp_work_as_untraced, threads_that_preempt_each_other_keep_their_own_calls;
        [Need::AnyBackend] what_was_not_measured_is_null;
    ]
}

#[track_caller]
fn assert_heap_calls(run: &Run) {
    run.exactly("heap_allocations", 9).exactly("heap_allocated", 51_100).exactly("peak_heap", 41_100);
    run.exactly("heap_unfreed", 700).exactly("heap_temporary", 1);
}

fn every_kind_of_call_counts_once(bench: &Bench) {
    let run = bench.case("heap_calls", &[]);
    assert_heap_calls(&run);
    let classes = run.report["allocation_sizes"].as_array().unwrap();
    assert_eq!(classes.iter().map(|class| class["allocations"].as_u64().unwrap()).sum::<u64>(), 9);
}

fn threads_that_preempt_each_other_keep_their_own_calls(bench: &Bench) {
    let (flame, run) = bench.flame("heap_allocated", &[], &[&bench.build("preempted")]);
    run.exactly("heap_allocations", 100_004);
    assert_eq!([flame.under(&["left"]), flame.under(&["right"])], [50_000 * 24, 50_000 * 40]);
}

fn plain_links_give_the_same_figures(bench: &Bench) {
    let trace = |program: &str| {
        let mut tracer = bench.runner(&["--folded", "stacks", "--metric", "peak_heap"], &[program]);
        bench.report(Started::new(tracer.env("TRACER_WITHOUT", "multi-links")), 0)
    };
    assert_heap_calls(&trace(&bench.build("heap_calls")));
    let run = trace(&bench.build_with("escapes.cpp", &[]));
    assert_escapes(&Flame::parse(&bench.read("stacks")), &run);
}

fn a_static_program_is_probed(bench: &Bench) {
    let (flame, _) = bench.flame("peak_heap", &[], &[&bench.build_with("hold.c", &["-static"]), "3"]);
    assert_eq!(flame.under(&["main", "hold"]), 3 * MIB);
}

fn threads_that_reuse_addresses_keep_the_totals_right(bench: &Bench) {
    let rounds = rounds(50_000);
    let run = bench.run(&[ROOMY_BUFFER], &[&bench.build_with("heap_threads.c", &[&format!("-DROUNDS={rounds}")])]);
    // libc makes one small allocation for each thread.
    run.exactly("heap_allocations", 4 * (2 * rounds + 1) + 4).exactly("heap_temporary", 4 * (rounds + 1));
    assert!(run.value("heap_unfreed") < 2000 && run.value("peak_heap") < MIB / 4 + 2000, "{}", run.stderr);
}

fn probes_go_on_the_allocator_that_is_mapped(bench: &Bench) {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    bench.tool("cp", &[maps.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap(), "."]);
    let run = bench.run(&[], &[&bench.build_with("heap_calls.c", &["-Wl,-rpath,$ORIGIN"])]);
    assert_heap_calls(&run);
    assert!(
        run.report["mappings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|mapping| mapping["name"].as_str() == bench.path("libc.so.6").to_str())
    );

    let preload = format!("LD_PRELOAD={}", bench.build_with("tiny_allocator.c", &["-shared", "-fPIC", "-fno-builtin"]));
    let (flame, run) = bench.flame("peak_heap", &[], &["env", &preload, &bench.build("hold"), "2"]);
    assert_eq!((flame.under(&["main", "hold"]), run.quality("peak_heap")), (2 * MIB, "exact"));
}

fn a_program_without_malloc_is_not_reported_as_zero(bench: &Bench) {
    let program = bench.build_with("hold.c", &["-static", "-s"]);
    let run = bench.run(&[], &[&program, "20"]);
    assert_eq!(run.quality("peak_heap"), "unavailable");
    run.mib("peak_anon", 19.7..=21.0);
    assert_eq!(bench.run(&[], &["env", &program, "1"]).quality("peak_heap"), "incomplete");
}

fn other_processes_get_no_probes(bench: &Bench) {
    let mut traced = Started::new(&mut bench.runner(&[], &["sh", "-c", "grep -c uprobes /proc/self/maps; cat"]));
    assert_eq!(traced.hear(""), "1");
    assert!(!bench.tool("cat", &["/proc/self/maps"]).contains("[uprobes]"));
    bench.report(traced, 0);
}

fn exceptions_longjmp_and_seccomp_work_as_untraced(bench: &Bench) {
    let (flame, run) = bench.flame("peak_heap", &[], &[&bench.build_with("escapes.cpp", &[])]);
    assert_escapes(&flame, &run);
}

#[track_caller]
fn assert_escapes(flame: &Flame, run: &Run) {
    assert_eq!(run.stdout, "caught\nlanded\n");
    assert_eq!((flame.under(&["main", "app::load<char>"]), flame.under(&["main", "leap"])), (9_000_000, 10));
    assert_eq!(flame.under(&["operator new"]), 0);
}

fn what_was_not_measured_is_null(bench: &Bench) {
    let run = bench.run(&["--no-heap"], &["cat", "/proc/self/maps"]);
    assert!(run.report["metrics"]["peak_heap"]["value"].is_null() && run.report["at_end"]["heap_bytes"].is_null());
    assert_eq!(run.quality("peak_heap"), "unavailable");
    assert!(!run.stdout.contains("[uprobes]"));
}
