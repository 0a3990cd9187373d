//! Every exit status, and their order.

use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] bad_usage_is_2_and_runs_nothing;
        [Need::AnyBackend] within_is_0_and_over_is_1, a_failed_command_is_3_unless_it_is_over, an_unwritten_verdict_is_125;
        [Need::Root] an_unmeasured_limit_is_4, lost_events_are_4, an_error_bound_that_straddles_is_4,
            an_unfinished_trace_is_4, a_stored_report_needs_no_root, no_output_replaces_an_input;
    ]
}

fn bad_usage_is_2_and_runs_nothing(bench: &Bench) {
    bench.write("typo.toml", "\u{feff}[limits]\r\n\r\npeak_fotprint = \"1GiB\"\r\n");
    bench.write("wide.toml", b"\xff\xfe[\0");
    bench.write("huge.toml", "#".repeat(MIB as usize));
    let cases = [
        ("", "no limit"),
        ("--max peak_fotprint=1GiB", "did you mean peak_footprint?"),
        ("--max memory=1GiB", "is not a metric; `tracer explain`"),
        ("--max heap_allocations=50.000", "a point marks decimals"),
        ("--max peak_anon=1GiBs", "did you mean GiB?"),
        ("--max-function main:wall_time=1s", "a function has no wall_time"),
        ("--budget typo.toml", "typo.toml:3: \"peak_fotprint\" is not a metric; did you mean peak_footprint?"),
        ("--budget wide.toml", "save it as UTF-8"),
        ("--budget huge.toml", "256.0 KiB"),
        ("--budget absent.toml", "cannot read the budget absent.toml"),
        ("--baseline absent.json", "--update-baseline"),
        ("--baseline typo.toml --update-baseline", "delete it"),
        ("--baseline new.json --update-baseline --tolerance 5", "percent sign"),
        ("--baseline new.json --update-baseline --tolerance 1MiB --compare wall_time", "does not suit wall_time"),
        ("--max peak_anon=1G --tolerance 5%", "--baseline"),
        ("--max peak_anon=1G --from report.json", "cannot be used with"),
    ];
    for (flags, cause) in cases {
        says(&gate(bench, &format!("{flags} -- touch ran"), 2), cause);
        assert!(!bench.path("ran").exists() && !bench.path("new.json").exists(), "{flags}");
    }
    says(&gate(bench, "--max peak_anon=1G", 2), "COMMAND");
}

fn within_is_0_and_over_is_1(bench: &Bench) {
    bench.build("indexer");
    let run = gate(bench, "--max peak_footprint=40M -- ./indexer 24 8 0", 0);
    assert_eq!(run.report["checks"][0]["headroom"], 40 * MIB - measured(&run, 0));
    says(&run, "40.0 MiB (41,943,040 bytes)");
    let run = gate(bench, "--max peak_footprint=30M --max peak_file=1G -- ./indexer 24 8 0", 1);
    assert_eq!(cause(&run, "memory")["name"], "anonymous");
    assert_eq!(cause(&run, "process")["name"], "indexer 24 8 0");
}

fn a_failed_command_is_3_unless_it_is_over(bench: &Bench) {
    says(&gate(bench, "--max peak_anon=1G -- false", 3), "the command exited with status 1");
    gate(bench, "--max peak_heap=1G --no-heap -- false", 3);
    gate(bench, "--max peak_anon=1 -- false", 1);
    says(&gate(bench, "--max peak_anon=1G --junit junit.xml -- ./absent", 3), "was not found");
    assert!(bench.read("junit.xml").contains("<error message=\"the command could not be started\""));
}

fn an_unwritten_verdict_is_125(bench: &Bench) {
    for (limit, status) in [("peak_anon=1G", 125), ("peak_anon=1", 1)] {
        let run = bench.call(&["gate", "--max", limit, "--junit", "/dev/full", "--", "true"]);
        assert_eq!(run.status, status);
        says(&run, "could not write /dev/full");
    }
}

fn an_unmeasured_limit_is_4(bench: &Bench) {
    says(&gate(bench, "--max peak_heap=1G --no-heap -- true", 4), "UNVERIFIED");
    says(&gate(bench, "--max-function main=1G --no-stacks -- true", 4), "--no-stacks");
}

fn lost_events_are_4(bench: &Bench) {
    let program = bench.build("flood");
    let flags = ["gate", "--max", "peak_heap=1G", "--buffer-size", "256KiB", "--json", "report.json", "--", &program];
    let mut tracer = Started::new(&mut bench.tracer(&flags));
    tracer.hear("ready");
    tracer.suspend();
    tracer.say("x");
    tracer.hear("done");
    tracer.signal(Signal::SIGCONT);
    let run = bench.report(tracer, 4);
    assert_eq!(run.quality("peak_heap"), "incomplete");
    says(&run, "events were lost");
    gate(bench, "--from report.json --max heap_allocations=1", 1);
    says(&gate(bench, "--baseline report.json --compare peak_heap -- true", 2), "its peak_heap is incomplete");
}

fn an_error_bound_that_straddles_is_4(bench: &Bench) {
    bench.run(&[], &["true"]);
    let approximate = json!({"value": 1000, "unit": "bytes", "quality": "approximate", "reason": "sampled"});
    edit(bench, "report.json", "loose.json", |report| report["metrics"]["peak_anon"] = approximate);
    edit(bench, "loose.json", "bound.json", |report| report["metrics"]["peak_anon"]["error_bound"] = json!(100));
    for (most, status) in [(999, 1), (1000, 4), (1099, 4), (1100, 0)] {
        gate(bench, &format!("--from bound.json --max peak_anon={most}"), status);
    }
    says(&gate(bench, "--from loose.json --max peak_anon=1000", 0), "warning: approximate: sampled");
}

fn an_unfinished_trace_is_4(bench: &Bench) {
    bench.run(&[], &["true"]);
    edit(bench, "report.json", "cut.json", |report| report["exit"]["code"] = Value::Null);
    says(&gate(bench, "--from cut.json --max peak_anon=1G", 4), "ended before the command");
}

fn a_stored_report_needs_no_root(bench: &Bench) {
    bench.case("indexer", &["24", "8", "0"]);
    for (limit, status) in [("peak_heap=33M", 0), ("peak_heap=31M", 1)] {
        let run = Started::new(bench.tracer(&["gate", "--from", "report.json", "--max", limit]).uid(NOBODY)).finish();
        assert_eq!(run.status, status, "{}", run.stderr);
    }
}

fn no_output_replaces_an_input(bench: &Bench) {
    bench.run(&[], &["true"]);
    let before = bench.read("report.json");
    says(&gate(bench, "--baseline report.json --json ./report.json -- true", 2), "--baseline and --json");
    says(&gate(bench, "--from report.json --max peak_anon=1G --junit report.json", 2), "--from and --junit");
    says(&gate(bench, "--max peak_anon=1G --junit out --markdown out -- true", 2), "its own file");
    assert_eq!(bench.read("report.json"), before);
}
