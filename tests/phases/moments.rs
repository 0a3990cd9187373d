//! `report --at`, `--phase`, `diff FILE@WHEN`, and massif's snapshots.

use serde_json::Value;

use super::all;
use crate::gate::says;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_phase_and_a_moment_have_stacks_that_add_up, a_diff_says_what_grew_between_two;
        [Need::AnyBackend, Need::Installed("ms_print")] massif_has_detailed_snapshots;
        [Need::AnyBackend] a_wrong_choice_gets_its_fix;
    ]
}

fn record(bench: &Bench) -> Run {
    bench.run(&["--record", "a@b.tracer"], &[&bench.build("stages")])
}

fn peak_of(run: &Run, phase: usize) -> String {
    format!("{}ns", all(run)[phase]["metrics"]["peak_footprint"]["at_ns"])
}

fn a_phase_and_a_moment_have_stacks_that_add_up(bench: &Bench) {
    let run = record(bench);
    let outputs =
        ["--folded", "stacks", "--json", "moment.json", "--html", "h", "--pprof", "p", "--massif", "m", "--csv", "c"];
    let stacks = |choice: &[&str]| {
        let shown = bench.call(&[&["report", "a@b.tracer"], choice, &outputs].concat());
        assert_eq!(shown.status, 0, "{}", shown.stderr);
        let moment = Run { report: serde_json::from_str(&bench.read("moment.json")).unwrap(), ..shown };
        let flame = Flame::parse(&bench.read("stacks"));
        assert_eq!((flame.under(&[]), moment.quality("peak_anon")), (moment.value("peak_footprint"), "unavailable"));
        (flame, moment.stdout)
    };
    let (flame, summary) = stacks(&["--phase", "publish"]);
    flame.mib(&["index_all"], 23.7..=24.1).mib(&["publish"], 17.7..=18.1).mib(&["load"], 0.0..=0.1);
    assert!(summary.contains("the peak of phase publish") && summary.contains("What grew in the phase"), "{summary}");
    stacks(&["--at", &peak_of(&run, 0)]).0.mib(&["load"], 39.7..=40.1).mib(&["index_all"], 0.0..=0.1);
}

fn a_diff_says_what_grew_between_two(bench: &Bench) {
    let run = record(bench);
    let shown =
        bench.call(&["diff", &format!("a@b.tracer@{}", peak_of(&run, 0)), "a@b.tracer@index", "--json", "diff.json"]);
    assert!(shown.stdout.starts_with("The footprint shrank from"), "{}{}", shown.stdout, shown.stderr);
    let diff: Value = serde_json::from_str(&bench.read("diff.json")).unwrap();
    let change = |function: &str| {
        let sites =
            diff["sites"].as_array().unwrap().iter().filter(|site| site["frames"].to_string().contains(function));
        sites.map(|site| site["after"].as_f64().unwrap() - site["before"].as_f64().unwrap()).sum::<f64>() / MIB as f64
    };
    assert_eq!(["load (", "index_all ("].map(|function| change(function).round()), [-40.0, 24.0]);
    bench.run(&["--record", "other.tracer"], &["./stages", "tangle"]);
    let whole = bench.call(&["diff", "other.tracer", "a@b.tracer"]).stdout;
    let row = whole.split("The phases that changed").nth(1).unwrap().lines().nth(2).unwrap();
    assert!(row.trim().starts_with("+40.") && row.ends_with("load"), "{whole}");
}

fn massif_has_detailed_snapshots(bench: &Bench) {
    record(bench);
    for metric in ["peak_footprint", "peak_anon"] {
        assert_eq!(bench.call(&["report", "a@b.tracer", "--massif", "out", "--metric", metric]).status, 0);
        // The job's peak comes long after that function's memory has gone.
        assert!(bench.tool("ms_print", &["out"]).contains("load (stages.c"));
    }
}

fn a_wrong_choice_gets_its_fix(bench: &Bench) {
    record(bench);
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/version-1.tracer");
    let cases: [(&[&str], _); 6] = [
        (&["a@b.tracer", "--phase", "lood"], "did you mean load?"),
        (&["a@b.tracer", "--phase", "*"], "3 phases match"),
        (&["a@b.tracer", "--at", "1h"], "choose an earlier time"),
        (&["a@b.tracer", "--at", "1ms", "--metric", "peak_rss"], "only the footprint"),
        (&["report.json", "--at", "1ms"], "trace with --record"),
        (&[old, "--at", "1ms"], "kept no moments"),
    ];
    for (words, fix) in cases {
        let refused = bench.call(&[&["report"], words].concat());
        assert_eq!(refused.status, 2, "{words:?}");
        says(&refused, fix);
    }
    says(&bench.call(&["diff", "a@b.tracer@10", "a@b.tracer"]), "such as 10s");
    assert_eq!(bench.call(&["report", "a@b.tracer", "--at", "0s", "--json", "moment.json"]).status, 0);
    for words in [["--from", "moment.json", "--max=peak_footprint=1GiB"], ["--baseline", "moment.json", "true"]] {
        let refused = bench.call(&[&["gate"], &words[..]].concat());
        assert_eq!(refused.status, 2, "{words:?}");
        says(&refused, "is of one moment only");
    }
}
