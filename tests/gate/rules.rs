//! Limits on programs and functions, suppressions, and the probes that each needs.

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_program_is_matched_by_name_or_arguments;
        [Need::Root] a_function_is_limited_alone, a_rule_that_matches_nothing_fails, suppressions_leave_out_known_leaks,
            only_the_needed_probes_are_placed;
    ]
}

fn a_program_is_matched_by_name_or_arguments(bench: &Bench) {
    bench.build("indexer");
    bench.write("job", "./indexer 8 0 0; ./indexer 32 0 0; ./indexer 16 0 0");
    let run = gate(bench, "--max-program index*=20M --json report.json -- sh job", 1);
    assert_mib("the largest run", measured(&run, 0), 32.0..=33.0);
    says(&run, "in indexer 32");
    bench.write("budget.toml", "[[program]]\narguments = \"16 0\"\npeak_anon = \"20M\"\n");
    assert_mib("the run with 16", measured(&gate(bench, "--from report.json --budget budget.toml", 0), 0), 16.0..=17.0);
    gate_with(bench, &["--from", "report.json", "--max-program", "indexer 8=9M", "--max-program", "sh=4M"], 0);
}

fn a_function_is_limited_alone(bench: &Bench) {
    bench.build("indexer");
    let limits = "--max-function fill_cache=9M --max-function load_index:peak_heap=24M --max-function main=33M";
    let run = gate(bench, &format!("{limits} --json report.json -- ./indexer 24 8 0"), 0);
    assert_mib("fill_cache", measured(&run, 0), 7.9..=8.1);
    assert_eq!(measured(&run, 1), 24 * MIB);
    assert_mib("main", measured(&run, 2), 31.9..=32.2);
    let run = gate(bench, "--max-function fill_cache=7M -- ./indexer 24 8 0", 1);
    assert!(cause(&run, "site")["frames"].to_string().contains("fill_cache"));
    says(&gate(bench, &format!("{limits} --from report.json"), 4), "recording");
}

fn a_rule_that_matches_nothing_fails(bench: &Bench) {
    bench.build("indexer");
    let run = gate(bench, "--max-function load_indx=1G --max-program indxer=1G -- ./indexer 1 1 0", 4);
    says(&run, "did you mean load_index?");
    says(&run, "did you mean indexer?");
    bench.write("budget.toml", "[[program]]\nname = \"ld\"\noptional = true\npeak_anon = \"1G\"\n");
    says(&gate(bench, "--budget budget.toml -- true", 0), "no such program ran");
}

fn suppressions_leave_out_known_leaks(bench: &Bench) {
    bench.build("indexer");
    assert_eq!(measured(&gate(bench, "--max heap_unfreed=300 --json report.json -- ./indexer 1 1 0", 1), 0), 1300);
    let limits = "--max heap_unfreed=0 --max-program indexer:heap_unfreed=0 --max-function main:heap_unfreed=0";
    let run = gate(bench, &format!("{limits} --suppress known_* --suppress gone -- ./indexer 1 1 0"), 1);
    assert_eq!([0, 1, 2].map(|check| measured(&run, check)), [300; 3]);
    let causes = run.report["checks"][0]["causes"].to_string();
    assert!(causes.contains("new_leak") && !causes.contains("known_leak"), "{causes}");
    assert_eq!(
        run.report["warnings"].to_string(),
        r#"["The suppression of function gone matches no unfreed memory."]"#
    );
    bench.write("budget.toml", "[limits]\nheap_unfreed = 0\n[[suppress]]\nlibrary = \"indexer\"\nreason = \"known\"\n");
    gate(bench, "--budget budget.toml -- ./indexer 1 1 0", 0);
    gate(bench, "--budget budget.toml --from report.json", 4);
}

fn only_the_needed_probes_are_placed(bench: &Bench) {
    let cases = [
        ("--max wall_time=1h", false, false),
        ("--max wall_time=1h --folded out", false, true),
        ("--max peak_footprint=1G", false, true),
        ("--max peak_footprint=1G --no-stacks", false, false),
        ("--max peak_footprint=1G --heap", true, true),
        ("--max peak_footprint=1G --blame allocation", true, true),
        ("--max peak_footprint=1G --folded out --metric peak_heap", true, true),
        ("--max-program grep:heap_allocations=1M", true, true),
    ];
    for (flags, heap, stacks) in cases {
        let run = gate(bench, &format!("{flags} --details --json report.json -- grep TracerPid /proc/self/status"), 0);
        let settings = &json(bench, "report.json")["settings"];
        assert_eq!((&settings["heap"], &settings["stacks"]), (&heap.into(), &stacks.into()), "{flags}");
        assert_eq!(run.stderr.contains("no limit needs it"), !heap, "{flags}");
        assert!(heap || run.stdout == "TracerPid:\t0\n", "{flags}: {}", run.stdout);
    }
}
