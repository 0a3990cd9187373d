//! Other allocators, and runtimes with heaps of their own.

mod allocators;
mod go;
mod python;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    let own = tests![
        [Need::Root] an_allocator_from_dlopen_is_exact;
        [Need::Root, Need::Installed(JEMALLOC)] jemalloc;
        [Need::Root, Need::Installed(*MIMALLOC)] mimalloc;
        [Need::Root, Need::Installed(TCMALLOC)] tcmalloc;
        [Need::Root, Need::Installed("musl-gcc")] musl;
        [Need::Root] flags_name_a_programs_own_functions, libraries_are_probed_with_the_pause_signal_blocked;
        [Need::Root, Need::Installed("rustc")] a_rust_global_allocator_is_traced;
        [Need::Root, Need::Installed("node")] node_has_names_from_its_perf_map;
    ];
    [own, allocators::tests(), go::tests(), python::tests()].into_iter().flatten().collect()
}

fn source(name: &str) -> String {
    format!("{}/../tests/programs/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn preloaded(bench: &Bench, library: &str) {
    let (preload, program) = (format!("LD_PRELOAD={library}"), bench.build_with("operators.cpp", &[]));
    let (flame, run) = bench.flame("heap_unfreed", &[], &["env", &preload, &program]);
    let unfreed = ["released", "kept", "kept_wide", "after_failure"].map(|site| flame.under(&["main", site]));
    assert_eq!((unfreed, run.quality("heap_unfreed")), ([0, 6000, 2048, 5000], "exact"), "{}", run.stderr);
    assert_eq!(run.stdout, "caught\n");
    assert_eq!(bench.flame("heap_temporary", &[], &["env", &preload, &program]).0.under(&["main", "released"]), 3);
    bench.flame("peak_anon", &[], &["env", &preload, &bench.build("hold"), "20"]).0.mib(&["main", "hold"], 19.5..=20.0);
}

fn jemalloc(bench: &Bench) {
    preloaded(bench, JEMALLOC);
}

/// Built as C, it aborts where `new` should throw, traced or not.
fn mimalloc(bench: &Bench) {
    let (preload, program) =
        (format!("LD_PRELOAD={}", *MIMALLOC), bench.build_with("operators.cpp", &["-DNO_FAILURE"]));
    let (flame, run) = bench.flame("heap_unfreed", &[], &["env", &preload, &program]);
    let unfreed = ["released", "kept", "kept_wide"].map(|site| flame.under(&["main", site]));
    assert_eq!((unfreed, run.quality("heap_unfreed")), ([0, 6000, 2048], "exact"), "{}", run.stderr);
}

fn tcmalloc(bench: &Bench) {
    preloaded(bench, TCMALLOC);
}

fn an_allocator_from_dlopen_is_exact(bench: &Bench) {
    let library = bench.build_with("tiny_allocator.c", &["-shared", "-fPIC", "-fno-builtin"]);
    let (flame, run) = bench.flame("heap_unfreed", &[], &[&bench.build("late_allocator"), &library]);
    assert_eq!((flame.under(&["main", "use"]), run.quality("heap_unfreed")), (12_345, "exact"));
}

fn libraries_are_probed_with_the_pause_signal_blocked(bench: &Bench) {
    let preload = format!("LD_PRELOAD={}", bench.build_with("tiny_allocator.c", &["-shared", "-fPIC", "-fno-builtin"]));
    let (flame, run) =
        bench.flame("peak_heap", &[], &["env", "--block-signal=CHLD", &preload, &bench.build("hold"), "2"]);
    assert_eq!((flame.under(&["main", "hold"]), run.quality("peak_heap")), (2 * MIB, "exact"));
}

fn musl(bench: &Bench) {
    for linking in ["-pie", "-static"] {
        bench.tool("musl-gcc", &["-O2", "-g", "-idirafter", "/usr/include", linking, &source("hold.c"), "-o", "hold"]);
        assert_eq!(bench.flame("peak_heap", &[], &["./hold", "5"]).0.under(&["main", "hold"]), 5 * MIB, "{linking}");
    }
}

fn flags_name_a_programs_own_functions(bench: &Bench) {
    let program = bench.build("own_allocator");
    let run = bench.run(&["--alloc-fn", "take", "--free-fn", "give_back"], &[&program]);
    run.exactly("heap_allocated", 3000).exactly("heap_unfreed", 2000);
    let run = bench.run(&["--alloc-fn", "tkae"], &[&program]);
    assert!(run.quality("peak_heap") == "incomplete" && run.stderr.contains("has the function tkae"));
}

fn a_rust_global_allocator_is_traced(bench: &Bench) {
    bench.tool("rustc", &["--edition=2024", "-g", &source("global_allocator.rs")]);
    let (flame, run) = bench.flame("heap_unfreed", &[], &["./global_allocator"]);
    assert_eq!((flame.under(&["global_allocator::keep"]), run.quality("heap_unfreed")), (3_000_000, "approximate"));
}

fn node_has_names_from_its_perf_map(bench: &Bench) {
    let script = source("grow.js");
    assert!(bench.run_in_step(&[ROOMY_BUFFER, "--no-heap"], &["node", &script, "wait"]).warns("--perf-basic-prof"));
    let command = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack", &script, "wait"];
    let (flame, run) = bench.flame_in_step("peak_anon", &["--no-heap"], &command);
    std::fs::remove_file(format!("/tmp/perf-{}.map", run.stdout.trim().strip_prefix("48 ").unwrap())).unwrap();
    let in_load = flame
        .0
        .iter()
        .filter(|(frames, _)| frames.iter().any(|frame| frame.contains("load ") && frame.contains("grow.js")));
    assert_mib("load", in_load.map(|(_, bytes)| bytes).sum(), 45.0..=50.0);
    assert!(
        run.warns("node sizes its heap from the memory limit") && !run.warns("--perf-basic-prof"),
        "{}",
        run.stderr
    );
}
