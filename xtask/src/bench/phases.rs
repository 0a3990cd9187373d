//! What marks and the sites over time cost, and the pytest plugin on a real project's suite.

use std::time::Duration;

use anyhow::{Context, Result};

use super::measure::{cost, medians};
use super::memory::Watched;
use super::table::{MIB, mebibytes, print_header, print_row};
use super::{Lab, Targets};
use crate::shell;

const LIMIT: Duration = Duration::from_secs(600);
const GATED_RUNS: usize = 20;
const SUITE: &str =
    "python/bin/python -m pytest -q -p no:cacheprovider networkx/classes networkx/algorithms/shortest_paths";
const SMALL_TEST: (&str, &str) = ("networkx/classes/tests/test_function.py", "test_is_empty");

fn file_size(lab: &Lab, name: &str) -> Result<f64> {
    Ok(lab.path(name).metadata()?.len() as f64)
}

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let tools = ["", "./tracer run --no-heap --", "./tracer run --backend ptrace --"];
    let costs = medians(lab.repeats, tools, |tool| lab.printed(&format!("{tool} ./marks 50000")))?;
    print_header(&["A mark, untraced", "With eBPF", "With ptrace"]);
    print_row(&costs.map(|nanoseconds| format!("{:.1} µs", nanoseconds / 1e3)));
    targets.at_most("A mark", 5.0, "µs", costs[1] / 1e3);
    print_header(&["Phases", "Seconds", "tracer's peak, MiB", "JSON, MiB", "Recording, MiB"]);
    for phases in [5_000, 50_000] {
        let line = format!("./tracer run --no-heap --json report.json --record run.tracer -- ./marks {phases}");
        let cost = cost(lab, &line, LIMIT, Some(Watched::Tool))?;
        lab.check_nothing_lost()?;
        let sizes = [cost.peak_bytes, file_size(lab, "report.json")?, file_size(lab, "run.tracer")?].map(mebibytes);
        print_row(&[&[phases.to_string(), format!("{:.2}", cost.seconds)][..], &sizes].concat());
    }
    // The stretches are all in use after ten seconds, and a longer run only joins them.
    lab.output("./tracer run --record run.tracer -- ./marks 0 30")?;
    targets.at_most("A recording with every stretch full", 10.0, "MiB", file_size(lab, "run.tracer")? / MIB);
    Ok(())
}

pub fn run_suite(lab: &Lab, targets: &mut Targets) -> Result<()> {
    lab.install_in_python(&format!("networkx==3.4.2 '{}'", shell::root().join("pytest-tracer").display()))?;
    lab.output("cp -r python/lib/python3*/site-packages/networkx .")?;
    let gate = format!("./tracer gate --baseline memory.toml --verdict verdict.json --json report.json -- {SUITE}");
    lab.output(&format!("{SUITE} && {}", gate.replace(" --verdict", " --update-baseline --verdict")))?;
    let tests = lab.json("report.json")?["phases"].as_array().context("it has no phases")?.len();
    let lines = [format!("{SUITE} -p no:tracer"), SUITE.to_owned(), gate.replace(" --json report.json", "")];
    let seconds = medians(lab.repeats, lines, |line| Ok(cost(lab, line, LIMIT, None)?.seconds))?;
    let passed = (0..GATED_RUNS).filter(|_| lab.output(&gate).is_ok()).count();
    let (file, test) = SMALL_TEST;
    lab.output(&format!("sed -i 's/^def {test}():$/&\\n    planted = b\"x\" * (20 << 20)/' {file}"))?;
    let mut named = 0;
    for _ in 0..GATED_RUNS {
        lab.output(&format!("! {gate}")).ok();
        let verdict = lab.json("verdict.json")?;
        let mut checks = verdict["checks"].as_array().into_iter().flatten();
        let over = checks.find(|check| check["finding"] == "over" && check["subject"]["kind"] == "phase");
        let is_named = |check: &serde_json::Value| {
            check["subject"]["name"].as_str().is_some_and(|name| name.ends_with(test))
                && check["causes"][0]["frames"][0].as_str().is_some_and(|frame| frame.starts_with(test))
        };
        named += usize::from(over.is_some_and(is_named));
    }
    print_header(&[
        "Tests",
        "Seconds alone",
        "With the plugin",
        "Under the gate",
        "Unchanged: passed",
        "Planted: named",
    ]);
    let times = seconds.map(|seconds| format!("{seconds:.2}"));
    print_row(&[&[tests.to_string()][..], &times, &[passed.to_string(), named.to_string()]].concat());
    targets.at_most("What the plugin and the gate add to a suite", 15.0, "%", (seconds[2] / seconds[0] - 1.0) * 100.0);
    targets.at_least("Unchanged runs that pass", GATED_RUNS as f64, "runs", passed as f64);
    targets.at_least("Runs that name a planted 20 MiB", GATED_RUNS as f64, "runs", named as f64);
    Ok(())
}
