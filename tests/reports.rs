//! Recordings, and everything that is made from them.

use std::fs;
use std::os::unix::process::CommandExt;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

const MARKUP: &str = "</script><img src=x onerror=alert(1)>";
const RECORDING: &[u8] = include_bytes!("fixtures/version-1.tracer");
const REPORT: &str = include_str!("fixtures/version-1.json");

pub fn tests() -> Vec<Test> {
    tests![
        [] version_1_opens_whole, version_1_of_a_live_service_opens_whole, a_bad_file_is_refused_with_its_cause, an_input_is_never_overwritten,
            a_dash_is_stdout, anonymous_memory_is_not_shown_as_part_of_a_reservation,
            every_metric_is_explained, the_summary_shows_the_chosen_metric, a_narrow_terminal_is_respected;
        [Need::Installed("script")] no_color_is_respected;
        [Need::Installed("go")] pprof_gives_the_same_totals;
        [Need::Installed("ms_print")] ms_print_gives_the_same_peak;
        [Need::Root] a_replay_without_root_gives_the_same_files;
        [Need::Root, Need::Installed("gcc")] a_diff_names_the_growth_and_ignores_a_rebuild;
        [Need::Root, Need::Installed("inotifywait")] a_checkpoint_outlives_a_killed_tracer;
    ]
}

#[track_caller]
fn succeeds(bench: &Bench, arguments: &[&str]) -> String {
    let done = bench.call(arguments);
    assert_eq!(done.status, 0, "{}", done.stderr);
    done.stdout
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn stored_value(metric: &str) -> u64 {
    json(REPORT)["metrics"][metric]["value"].as_u64().unwrap()
}

fn replay(bench: &Bench, flags: &[&str]) -> String {
    bench.write("old.tracer", RECORDING);
    succeeds(bench, &[&["report", "old.tracer"], flags].concat())
}

fn the_summary_shows_the_chosen_metric(bench: &Bench) {
    bench.write("old.json", REPORT);
    let summary = replay(bench, &["--metric", "heap_allocations"]);
    let from_json = succeeds(bench, &["report", "old.json", "--metric", "heap_allocations"]);
    for summary in [summary, from_json] {
        assert!(summary.contains("The sites of heap_allocations") && !summary.contains("What holds"), "{summary}");
    }
    let refused = bench.call(&["report", "old.json", "--metric", "peak_footprint"]);
    assert!(refused.status == 2 && refused.stderr.contains("no sites for peak_footprint"), "{}", refused.stderr);
}

/// Later versions may add fields.
pub fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(key, old)| holds(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

fn version_1_opens_whole(bench: &Bench) {
    assert!(replay(bench, &["--json", "a.json", "--folded", "a.folded"]).contains("The footprint over"));
    assert_eq!(Flame::parse(&bench.read("a.folded")).under(&[]), stored_value("peak_anon"));
    bench.write("saved.json", format!("\u{feff}{}", REPORT.replace('\n', "\r\n")));
    succeeds(bench, &["report", "saved.json", "--json", "b.json"]);
    for name in ["a.json", "b.json"] {
        assert!(holds(&json(&bench.read(name)), &json(REPORT)), "{name}");
    }
}

/// It has what a command's report lacks: a trigger, leaks, and probes that were removed.
fn version_1_of_a_live_service_opens_whole(bench: &Bench) {
    let report = include_str!("fixtures/version-1-service.json");
    for stored in [include_bytes!("fixtures/version-1-service.tracer"), report.as_bytes()] {
        bench.write("stored", stored);
        let shown = succeeds(bench, &["report", "stored", "--json", "again.json"]);
        assert!(holds(&json(&bench.read("again.json")), &json(report)) && shown.contains("What keeps growing"));
    }
}

fn a_bad_file_is_refused_with_its_cause(bench: &Bench) {
    let changed = |at: usize| [&RECORDING[..at], &[RECORDING[at] ^ 0x40], &RECORDING[at + 1..]].concat();
    let cases = [
        (Vec::new(), "empty"),
        (b"\x7fELF".to_vec(), "neither"),
        (b"{}".to_vec(), "neither"),
        (RECORDING[..20].to_vec(), "cut short"),
        (RECORDING[..200].to_vec(), "cut short"),
        (changed(8), "newer"),
        (changed(25), "limit"),
        (changed(100), "checksum"),
        (REPORT.replace("\"version\": 1", "\"version\": 2").into(), "newer"),
        (REPORT.replace("\"parent_id\": 0", "\"parent_id\": 99").into(), "process 99"),
    ];
    for (contents, cause) in cases {
        bench.write("bad.file", contents);
        let done = bench.call(&["report", "bad.file"]);
        assert!(done.status == 2 && done.stderr.contains("bad.file") && done.stderr.contains(cause), "{}", done.stderr);
    }
}

fn an_input_is_never_overwritten(bench: &Bench) {
    bench.write("old.tracer", RECORDING);
    for command in [&["report", "old.tracer"][..], &["diff", "old.tracer", "old.tracer"]] {
        assert_eq!(bench.call(&[command, &["--json", "./old.tracer"]].concat()).status, 2);
    }
    assert_eq!(fs::read(bench.path("old.tracer")).unwrap(), RECORDING);
}

fn a_dash_is_stdout(bench: &Bench) {
    assert_eq!(json(&replay(bench, &["--json", "-"]))["format"], "tracer-report");
    assert!(json(&succeeds(bench, &["diff", "old.tracer", "old.tracer", "--json", "-"]))["sites"].is_array());
    let gate = ["gate", "--from", "old.tracer", "--max", "peak_anon=1G", "--verdict", "-"];
    assert_eq!(json(&succeeds(bench, &gate))["format"], "tracer-verdict");
    assert!(!bench.path("-").exists());
}

fn every_metric_is_explained(bench: &Bench) {
    let list = succeeds(bench, &["explain"]);
    for metric in json(REPORT)["metrics"].as_object().unwrap().keys() {
        assert!(list.contains(metric) && succeeds(bench, &["explain", metric]).contains("Leaves out"), "{metric}");
    }
}

fn anonymous_memory_is_not_shown_as_part_of_a_reservation(bench: &Bench) {
    let summary = replay(bench, &["--details"]);
    let row = |metric| summary.lines().find(|line| line.contains(metric)).unwrap();
    assert!(
        row("peak_anon").ends_with("copies of file pages") && row("peak_virtual").contains("maps no file"),
        "{summary}"
    );
}

fn a_narrow_terminal_is_respected(bench: &Bench) {
    bench.write("old.tracer", RECORDING);
    let shown = Started::new(bench.tracer(&["report", "old.tracer"]).env("COLUMNS", "50")).finish().stdout;
    assert!(shown.contains("peak_footprint") && shown.lines().all(|line| line.chars().count() <= 50), "{shown}");
}

fn no_color_is_respected(bench: &Bench) {
    for (no_color, bold) in [("", true), ("1", false)] {
        let line = format!("TERM=xterm NO_COLOR={no_color} ./tracer explain");
        assert_eq!(bench.tool("script", &["-qec", &line, "/dev/null"]).contains('\x1b'), bold);
    }
}

fn pprof_gives_the_same_totals(bench: &Bench) {
    replay(bench, &["--pprof", "heap.pb.gz"]);
    for metric in json(REPORT)["top_sites"].as_object().unwrap().keys() {
        let top = bench.tool("go", &["tool", "pprof", "-top", "-unit=B", "-sample_index", metric, "heap.pb.gz"]);
        let total = top.split_once(" total").unwrap().0.rsplit(' ').next().unwrap();
        assert_eq!(total.trim_end_matches('B'), stored_value(metric).to_string(), "{top}");
    }
}

fn ms_print_gives_the_same_peak(bench: &Bench) {
    for metric in ["peak_anon", "peak_rss", "peak_heap"] {
        replay(bench, &["--massif", "massif.out", "--metric", metric]);
        let printed = bench.tool("ms_print", &["massif.out"]).replace(',', "");
        assert!(printed.contains(&format!("100.00% ({}B) ({metric})", stored_value(metric))), "{printed}");
    }
}

fn trace_odd_names(bench: &Bench, flags: &[&str], mebibytes: &str) {
    bench.data(16);
    bench.run(flags, &[&bench.build("odd_names"), "data", mebibytes, MARKUP, "=1;\n\x1b[2J\""]);
}

fn a_replay_without_root_gives_the_same_files(bench: &Bench) {
    let kinds = ["html", "svg", "folded", "pprof", "massif", "csv"];
    let flags = |stem| kinds.map(|kind| format!("--{kind}={stem}.{kind}"));
    let live = flags("live");
    trace_odd_names(bench, &[&live.each_ref().map(String::as_str)[..], &["--record=run.tracer"]].concat(), "24");
    fs::remove_file(bench.path("odd_names")).unwrap();
    let done = Started::new(bench.tracer(&["report", "run.tracer"]).args(flags("again")).uid(NOBODY)).finish();
    assert_eq!(done.status, 0, "{}", done.stderr);
    for kind in kinds {
        let [live, again] = ["live", "again"].map(|stem| fs::read(bench.path(&format!("{stem}.{kind}"))).unwrap());
        assert!(live == again && (kind == "pprof" || !live.contains(&0x1b)), "{kind}");
    }
    assert!(bench.read("live.svg").contains("&lt;img") && !bench.read("live.svg").contains("<img"));
    let rows: Vec<_> = csv::Reader::from_path(bench.path("live.csv")).unwrap().records().map(Result::unwrap).collect();
    assert!(rows.len() == 2 && rows[0][4].contains(MARKUP), "{rows:?}");
}

fn a_checkpoint_outlives_a_killed_tracer(bench: &Bench) {
    let mut service = Started::new(&mut bench.command(bench.build("service")));
    service.hear("ready");
    let folder = bench.path("");
    let mut renames = Started::new(bench.command("inotifywait").args(["--event", "moved_to"]).arg(folder));
    renames.hear_on_stderr("Watches established");
    let pid = service.pid().to_string();
    let mut tracer = Started::new(&mut bench.tracer(&["attach", "--pid", &pid, "--record", "run.tracer"]));
    tracer.hear_on_stderr("attached");
    renames.hear("run.tracer");
    tracer.signal(Signal::SIGKILL);
    tracer.finish();
    let run = bench.report(Started::new(&mut bench.tracer(&["report", "run.tracer", "--json", "report.json"])), 0);
    assert_eq!(run.mib("peak_anon", 64.0..=65.0).quality("peak_anon"), "incomplete");
}

fn a_diff_names_the_growth_and_ignores_a_rebuild(bench: &Bench) {
    bench.run(&["--record", "before.tracer"], &[&bench.build("hold"), "8"]);
    bench.write("before.json", bench.read("report.json"));
    bench.write("common.h", include_str!("programs/common.h"));
    bench.write("moved.c", format!("\n\n\n{}", include_str!("programs/hold.c")));
    bench.tool("gcc", &["-O2", "-g", "moved.c", "-o", "moved"]);
    for (mebibytes, expected) in [("8", &[][..]), ("20", &[[8 * MIB, 20 * MIB]])] {
        bench.run(&["--record", "after.tracer"], &["./moved", mebibytes]);
        for before in ["before.tracer", "before.json"] {
            let text = succeeds(bench, &["diff", before, "after.tracer", "--metric=peak_heap", "--json=diff.json"]);
            let diff = json(&bench.read("diff.json"));
            let sites = diff["sites"].as_array().unwrap().iter();
            let sites: Vec<_> = sites.map(|site| ["before", "after"].map(|key| site[key].as_u64().unwrap())).collect();
            assert_eq!(sites, expected, "{text}");
            assert_eq!(text.contains("hold (moved.c:"), !expected.is_empty(), "{text}");
        }
    }
}
