//! The gate in a pull request: the short baseline, its warnings, budgets that name it, and Python's names.

use super::{cause, gate, gate_with, measured, says};
use crate::support::*;

const PYTHON: &str = "/usr/bin/python3";
const NAMESAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/namesakes.py");

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_short_baseline_is_stable_and_names_what_grew, another_or_a_smaller_job_gets_a_warning,
            a_budget_names_the_baseline;
        [] a_short_baseline_of_version_1_is_read;
        [Need::Root, Need::Installed(PYTHON)] a_python_method_is_named_by_its_class_or_module, leaving_a_virtualenv_gets_a_warning;
        [Need::Installed(PYTHON), Need::Installed("python3.9")] an_optional_rule_that_cannot_be_measured_does_not_pass;
    ]
}

fn a_short_baseline_is_stable_and_names_what_grew(bench: &Bench) {
    bench.build("stages");
    let update = "--baseline memory.toml --update-baseline -- ./stages quiet --token=hunter2";
    gate(bench, update, 0);
    let first = bench.read("memory.toml");
    assert!(first.lines().count() < 30 && !first.contains("hunter2") && !first.contains("quiet"), "{first}");
    gate(bench, update, 0);
    assert_eq!(bench.read("memory.toml"), first);
    let same = gate(bench, "--baseline memory.toml --tolerance 2% -- ./stages quiet --token=other", 0);
    assert_eq!(same.report["warnings"], serde_json::json!([]));
    let grown = gate(bench, "--baseline memory.toml -- ./stages neighbours", 1);
    assert!(cause(&grown, "site")["name"].as_str().unwrap().starts_with("stages"));
    says(&gate(bench, "--baseline memory.toml --compare peak_rss -- ./stages", 2), "it has no peak_rss");
    bench.write("memory.toml", first.replace("[metrics]", "<<<<<<< HEAD\n[metrics]"));
    says(&gate(bench, update, 2), "memory.toml:18: ");
}

fn a_short_baseline_of_version_1_is_read(bench: &Bench) {
    bench.build("stages");
    bench.write("old", include_str!("../fixtures/version-1-baseline.toml"));
    assert_eq!(gate(bench, "--baseline old -- ./stages", 0).report["checks"][1]["baseline"], 41 * MIB);
}

fn another_or_a_smaller_job_gets_a_warning(bench: &Bench) {
    bench.build("stages");
    for file in ["memory.toml", "memory.json"] {
        gate(bench, &format!("--baseline {file} --update-baseline -- ./stages quiet"), 0);
        let run = gate(bench, &format!("--baseline {file} -- true"), 0);
        says(&run, "The baseline is of another command, stages;");
        says(&run, "The baseline is far too high");
        says(&gate(bench, &format!("--baseline {file} -- ./stages tangle"), 0), "stages with other arguments");
    }
}

fn a_budget_names_the_baseline(bench: &Bench) {
    bench.build("stages");
    std::fs::create_dir(bench.path("ci")).unwrap();
    bench.write("ci/budget.toml", "baseline = 'memory.toml'\ntolerance = '30MiB'\n");
    gate(bench, "--budget ci/budget.toml --update-baseline -- ./stages tangle", 0);
    gate(bench, "--budget ci/budget.toml --compare peak_footprint -- ./stages quiet", 0);
    gate(bench, "--budget ci/budget.toml --tolerance 5% -- ./stages quiet", 1);
    says(&gate(bench, "--budget ci/budget.toml --json ci/memory.toml -- true", 2), "both name");
    bench.write("pyproject.toml", "[tool.tracer.limits]\npeak_footprint = '10 MiB'\n");
    gate(bench, "-- ./stages", 1);
    gate(bench, "--max peak_footprint=1GiB -- ./stages", 0);
}

fn a_python_method_is_named_by_its_class_or_module(bench: &Bench) {
    let rules = ["load", "Index.load", "namesakes.Cache.load"].map(|name| format!("--max-function={name}=1GiB"));
    let run =
        gate_with(bench, &[&rules[0], &rules[1], &rules[2], "--folded", "stacks", "--", PYTHON, "-IS", NAMESAKES], 0);
    assert_eq!([0, 1, 2].map(|check| (measured(&run, check) + MIB / 2) / MIB), [28, 20, 8]);
    says(&run, "the sum of Cache.load, Index.load");
    assert!(bench.read("stacks").contains(";load (namesakes.py:6)"));
}

fn an_optional_rule_that_cannot_be_measured_does_not_pass(bench: &Bench) {
    bench.write("budget.toml", "[[function]]\nname = 'load'\noptional = true\npeak_anon = '1 MiB'\n");
    let words = |python| ["--backend", "ptrace", "--budget", "budget.toml", "--", python, "-IS", NAMESAKES];
    says(&gate_with(bench, &words("python3.9"), 4), "this Python's frames were not read");
    says(&gate_with(bench, &words(PYTHON), 1), "load (namesakes.py");
}

fn leaving_a_virtualenv_gets_a_warning(bench: &Bench) {
    std::fs::create_dir_all(bench.path("venv/bin")).unwrap();
    std::os::unix::fs::symlink(PYTHON, bench.path("venv/bin/python3")).unwrap();
    // The shell stands for sudo, which keeps the variable in its own process only.
    let warns = |path: &str, command: &str| {
        let script = format!("env -u VIRTUAL_ENV PATH={path} ./tracer run --no-heap -- {command}; exit");
        let run = Started::as_if_sudo(bench.command("sh").args(["-c", &script]).env("VIRTUAL_ENV", bench.path("venv")))
            .finish();
        assert_eq!(run.status, 0, "{}", run.stderr);
        run.stderr.contains(r#"to stay in it, run: sudo env "PATH=$PATH" tracer"#)
    };
    let found = [warns("/usr/bin", "python3 -V"), warns("$VIRTUAL_ENV/bin", "python3 -V"), warns("/usr/bin", "true")];
    assert_eq!(found, [true, false, false]);
}
