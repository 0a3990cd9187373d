//! Comparing with an earlier run, and judging several runs.

use serde_json::json;

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] the_median_is_judged, a_failed_run_is_the_last, a_baseline_is_replaced_only_by_a_good_run;
        [Need::Root] growth_names_its_function, growth_names_a_memory_file, tolerances_add_up,
            the_baselines_settings_are_used, one_incomplete_run_spoils_the_median, a_recording_stays_a_recording;
    ]
}

fn growth_names_its_function(bench: &Bench) {
    bench.build("indexer");
    for probes in ["", "--heap"] {
        gate(bench, &format!("--baseline base.json --update-baseline {probes} -- ./indexer 32 8 0"), 0);
        bench.write("base.json", format!("\u{feff}{}", bench.read("base.json").replace('\n', "\r\n")));
        let run = gate(bench, "--baseline base.json --tolerance 2% -- ./indexer 32 8 0", 0);
        assert_eq!(run.report["warnings"], json!([]));
        let run = gate(bench, "--baseline base.json --tolerance 2% -- ./indexer 32 10 0", 1);
        assert!(cause(&run, "site")["frames"].to_string().contains("fill_cache"), "{}", run.stderr);
        assert_eq!(cause(&run, "memory")["name"], "anonymous");
        assert_eq!(cause(&run, "process")["name"], "indexer");
    }
}

fn growth_names_a_memory_file(bench: &Bench) {
    bench.case("indexer", &["8", "8", "0"]);
    let run = gate(bench, "--baseline report.json -- ./indexer 8 8 30", 1);
    assert_eq!(cause(&run, "memory")["name"], "shared");
    assert!(cause(&run, "file")["name"].as_str().unwrap().contains("spill"));
}

fn tolerances_add_up(bench: &Bench) {
    bench.run(&[], &["true"]);
    for (name, value) in [("old.json", 100_000), ("new.json", 105_000)] {
        edit(bench, "report.json", name, |report| report["metrics"]["peak_anon"]["value"] = json!(value));
    }
    let cases = [
        ("--compare peak_anon", 0),
        ("--compare peak_anon --tolerance 4.99%", 1),
        ("--compare peak_anon --tolerance 4999B", 1),
        ("--compare peak_anon --tolerance 4% --tolerance 1kB", 0),
        ("--compare peak_anon=4%+1kB --compare peak_rss --tolerance 0", 0),
        ("--compare peak_rss --tolerance 0", 0),
    ];
    for (flags, status) in cases {
        gate(bench, &format!("--baseline old.json --from new.json {flags}"), status);
    }
    gate(bench, "--baseline new.json --from old.json --compare peak_anon=0", 0);
}

fn the_baselines_settings_are_used(bench: &Bench) {
    let program = bench.build("indexer");
    for flags in [&[][..], &["--no-heap", "--no-stacks"], &["--backend", "ptrace"], &["--no-hold", "--blame", "touch"]]
    {
        let base = bench.run(flags, &[&program, "8", "8", "0"]);
        gate(bench, "--baseline report.json --json now.json -- ./indexer 8 8 0", 0);
        assert_eq!(json(bench, "now.json")["settings"], base.report["settings"]);
        assert_eq!(json(bench, "now.json")["backend"], base.report["backend"]);
    }
    edit(bench, "report.json", "other.json", |report| {
        (report["system"]["kernel"], report["backend"]) = (json!("5.4.0-1"), json!("ptrace"));
    });
    let run = gate(bench, "--baseline other.json --from report.json", 0);
    says(&run, "The baseline's kernel was 5.4,");
    says(&run, "The baseline's backend was ptrace, and this run's is ebpf");
}

fn a_baseline_is_replaced_only_by_a_good_run(bench: &Bench) {
    bench.build("indexer");
    let update = |rest: &str, status| gate(bench, &format!("--baseline base.json --update-baseline {rest}"), status);
    update("-- false", 3);
    assert!(!bench.path("base.json").exists());
    update("-- ./indexer 8 0 0", 0);
    let first = bench.read("base.json");
    update("-- false", 3);
    update("--max peak_anon=9M -- ./indexer 16 0 0", 1);
    update("--compare peak_heap --no-heap -- ./indexer 16 0 0", 4);
    assert_eq!(bench.read("base.json"), first);
    says(&update("-- ./indexer 16 0 0", 0), "MiB → ");
    gate(bench, "--baseline base.json -- ./indexer 16 0 0", 0);
}

fn a_recording_stays_a_recording(bench: &Bench) {
    bench.build("indexer");
    bench.run(&["--record", "base.trace"], &["./indexer", "8", "8", "0"]);
    let run = gate(bench, "--baseline base.trace -- ./indexer 12 8 0", 1);
    assert!(cause(&run, "site")["frames"].to_string().contains("load_index"));
    gate(bench, "--baseline base.trace --update-baseline --heap -- ./indexer 12 8 0", 0);
    assert_eq!(measured(&gate(bench, "--from base.trace --max-function load_index:peak_heap=1G", 0), 0), 12 * MIB);
}

/// Each run of `sh job` takes the next of these words as the size of its index.
fn job_with_sizes(bench: &Bench, sizes: &str) {
    bench.build("indexer");
    bench.write("sizes", format!("{sizes}\n"));
    bench.write("job", "read size rest < sizes; echo $rest > sizes; [ $size != fail ] && exec ./indexer $size 0 0");
}

fn the_median_is_judged(bench: &Bench) {
    for (sizes, status, median) in [("40 8 16", 0, 16.0), ("8 40 32", 1, 32.0)] {
        job_with_sizes(bench, sizes);
        let run = gate(bench, "--runs 3 --max peak_anon=20M --json report.json -- sh job", status);
        assert_mib("the median", measured(&run, 0), median..=median + 1.0);
        assert_eq!(json(bench, "report.json")["metrics"]["peak_anon"]["value"], measured(&run, 0));
        says(&run, "the median of 3 runs, from 8.");
    }
}

fn a_failed_run_is_the_last(bench: &Bench) {
    job_with_sizes(bench, "8 fail 8");
    gate(bench, "--runs 3 --max peak_anon=20M -- sh job", 3);
    assert_eq!(bench.read("sizes"), "8\n");
}

fn one_incomplete_run_spoils_the_median(bench: &Bench) {
    bench.run(&[], &["true"]);
    let lost = json!({"value": 1, "unit": "bytes", "quality": "incomplete", "reason": "lost"});
    edit(bench, "report.json", "lost.json", |report| report["metrics"]["peak_anon"] = lost);
    gate(bench, "--from report.json --from lost.json --from report.json --max peak_anon=1G", 4);
}
