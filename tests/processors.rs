//! What only one processor has, and files that go from one to the other.

use crate::reports::holds;
use crate::support::*;

const ARM64: Need = Need::Machine("arm64", || !IS_X86);

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend, ARM64] a_pointers_tag_is_no_part_of_its_address;
        [] a_recording_from_either_processor_opens_whole;
        [Need::Root] only_a_write_after_a_fork_is_a_copy, a_baseline_from_the_other_processor_gets_a_warning,
            debug_files_for_the_other_processor_name_a_recording;
    ]
}

fn a_pointers_tag_is_no_part_of_its_address(bench: &Bench) {
    let flags: &[&str] = if bench.is_ebpf() { &["--alloc-fn", "take", "--free-fn", "give_back"] } else { &[] };
    let (flame, run) = bench.flame("peak_anon", flags, &[&bench.build("tagged")]);
    flame.mib(&["main", "kept"], 8.0..=8.1).mib(&["main", "last"], 11.5..=12.1);
    run.mib("peak_virtual_anon", 28.0..=29.5);
    if bench.is_ebpf() {
        run.exactly("heap_unfreed", 16 * MIB);
    }
}

fn only_a_write_after_a_fork_is_a_copy(bench: &Bench) {
    let mut tracer = bench.runner(&["--folded", "stacks", "--metric", "peak_footprint"], &[&bench.build("readers")]);
    bench.report(Started::new(tracer.env("TRACER_WITHOUT", "charges")), 0).mib("peak_footprint", 20.0..=21.5);
    Flame::parse(&bench.read("stacks")).mib(&["writer"], 4.0..=4.1).mib(&["reader"], 0.0..=0.1);
}

fn a_recording_from_either_processor_opens_whole(bench: &Bench) {
    for stem in ["version-1", "version-1-arm64"] {
        let stored = |kind| format!("{REPOSITORY}/tests/fixtures/{stem}.{kind}");
        assert_eq!(bench.call(&["report", &stored("tracer"), "--json", "again.json"]).status, 0);
        let [old, new] = [bench.read(&stored("json")), bench.read("again.json")]
            .map(|text| serde_json::from_str::<serde_json::Value>(&text).unwrap());
        assert!(holds(&new, &old), "{stem}");
    }
}

fn a_baseline_from_the_other_processor_gets_a_warning(bench: &Bench) {
    let (own, other) = if IS_X86 { ("x86-64", "version-1-arm64") } else { ("arm64", "version-1") };
    let (baseline, hold) = (format!("{REPOSITORY}/tests/fixtures/{other}.tracer"), bench.build("hold"));
    let gate =
        ["gate", "--baseline", &baseline, "--compare", "peak_anon=1GiB", "--json", "report.json", "--", &hold, "1"];
    let run = bench.report(Started::new(&mut bench.tracer(&gate)), 0);
    assert_eq!(run.report["system"]["architecture"], own);
    assert!(run.stderr.contains("processor"), "{}", run.stderr);
}

fn debug_files_for_the_other_processor_name_a_recording(bench: &Bench) {
    const MACHINE_AT: usize = 18;
    let hold = bench.build_with("hold.c", &["-Wl,--build-id"]);
    let mut symbols = std::fs::read(bench.path(&hold)).unwrap();
    symbols[MACHINE_AT] = if IS_X86 { 183 } else { 62 };
    bench.tool("objcopy", &["--strip-all", &hold]);
    bench.run(&["--record", "trace", "--folded", "bare"], &[&hold, "2"]);
    std::fs::create_dir(bench.path("symbols")).unwrap();
    bench.write("symbols/hold", symbols);
    assert_eq!(bench.call(&["report", "trace", "--debug-dir", "symbols", "--folded", "named"]).status, 0);
    assert_eq!(["bare", "named"].map(|file| bench.read(file).contains("(hold.c:")), [false, true]);
}
