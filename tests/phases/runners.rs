//! A budget for each test: pytest with the plugin, and the manual's recipes for other runners.

use std::process::Command;

use serde_json::Value;

use crate::examples::pages::Page;
use crate::gate::says;
use crate::support::*;

const PYTEST: Need = Need::Installed("/usr/lib/python3/dist-packages/xdist");

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend, PYTEST] markers_are_enforced_in_any_order;
        [Need::Root, PYTEST] a_failure_names_its_test_and_its_line, a_baseline_covers_tests_without_markers,
            markers_hold_where_the_plugin_cannot_see_tracer;
        [PYTEST] an_untraced_suite_says_once_that_nothing_was_checked, a_missing_plugin_or_a_bad_size_fails;
        [Need::Installed("cargo-nextest")] cargo_nextest;
        [Need::Installed("ctest")] ctest;
    ]
}

fn prepare(bench: &Bench) {
    bench.data(16);
    let sources = ["pytest-tracer/pytest_tracer", "tests/programs/suite.py"].map(|it| format!("{REPOSITORY}/{it}"));
    bench.tool("cp", &["-r", &sources[0], &sources[1], "."]);
}

fn with_pytest(mut command: Command, plant: &str, flags: &str, status: i32) -> Run {
    let words = format!("/usr/bin/python3 -m pytest -q -p no:cacheprovider --strict-markers suite.py {flags}");
    let run = Started::new(command.args(words.split_whitespace()).env("PLANT", plant)).finish();
    assert_eq!(run.status, status, "{plant}: {}{}", run.stdout, run.stderr);
    run
}

/// The run's report is the verdict.
fn gate(bench: &Bench, flags: &[&str], plant: &str, pytest_flags: &str, status: i32) -> Run {
    let tracer = bench.tracer(&[&["gate", "--verdict", "verdict.json"], flags, &["--"]].concat());
    let run = with_pytest(tracer, plant, &format!("-p pytest_tracer {pytest_flags}"), status);
    Run { report: serde_json::from_str(&bench.read("verdict.json")).unwrap(), ..run }
}

fn over(verdict: &Value) -> Vec<&str> {
    let checks = verdict["checks"].as_array().unwrap().iter().filter(|check| check["finding"] == "over");
    checks.map(|check| check["subject"]["name"].as_str().unwrap_or("the job")).collect()
}

fn markers_are_enforced_in_any_order(bench: &Bench) {
    prepare(bench);
    let passed = gate(bench, &[], "", "-n 2 --memray", 0);
    assert_eq!(passed.report["checks"].as_array().unwrap().len(), 9);
    assert!(!passed.stdout.contains("not checked"));
    assert_eq!(over(&gate(bench, &[], "reuses", "", 1).report), ["suite.py::test_reuses"]);
    assert_eq!(over(&gate(bench, &[], "child", "-k child", 1).report), ["suite.py::test_child"]);
    assert_eq!(over(&gate(bench, &[], "threads", "-k thread", 1).report).len(), 3);
    for plant in ["leaks", "small leaks"] {
        assert_eq!(over(&gate(bench, &[], plant, "-k leaks", 1).report), ["suite.py::test_leaks"]);
    }
}

fn a_failure_names_its_test_and_its_line(bench: &Bench) {
    prepare(bench);
    let run = gate(bench, &["--junit", "junit", "--markdown", "markdown"], "sized1", "", 1);
    assert_eq!(over(&run.report), ["suite.py::test_sized[1]"]);
    for text in [run.stderr, bench.read("junit"), bench.read("markdown")] {
        assert!(
            ["test_sized[1]", "16.5 MiB", "planted (suite.py:18)"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
}

fn a_baseline_covers_tests_without_markers(bench: &Bench) {
    prepare(bench);
    bench
        .write("pyproject.toml", "[project]\nname = 'x'\n[tool.tracer]\nbaseline = 'memory.toml'\ntolerance = '10%'\n");
    let run = gate(bench, &["--update-baseline"], "", "", 0);
    assert!(
        run.stderr.split("The hungriest of 11").nth(1).unwrap().lines().nth(2).unwrap().contains("free_pages_behind")
    );
    let planted = gate(bench, &[], "unmarked", "", 1);
    assert_eq!(over(&planted.report), ["suite.py::test_unmarked"]);
    says(&planted, "planted (suite.py:18)");
}

fn markers_hold_where_the_plugin_cannot_see_tracer(bench: &Bench) {
    prepare(bench);
    let tracer = bench.tracer(&["gate", "--", "unshare", "--pid", "--fork"]);
    says(&with_pytest(tracer, "sized1", "-p pytest_tracer -k sized", 1), "test_sized[1]");
}

fn an_untraced_suite_says_once_that_nothing_was_checked(bench: &Bench) {
    prepare(bench);
    let run = with_pytest(bench.command("env"), "sized1", "-p pytest_tracer -n 2", 0);
    assert_eq!(run.stdout.matches("the memory limits of 9 tests were not checked").count(), 1, "{}", run.stdout);
}

fn a_missing_plugin_or_a_bad_size_fails(bench: &Bench) {
    prepare(bench);
    bench.write("suite.py", "def test_plain():\n    pass\n");
    says(&with_pytest(bench.tracer(&["gate", "--"]), "", "", 4), "install pytest-tracer");
    for (flag, status) in [("--declared-limits", 4), ("--runs=1", 0)] {
        let tracer = bench.tracer(&["gate", flag, "--max=peak_footprint=1GiB", "--"]);
        says(&with_pytest(tracer, "", "", status), "install pytest-tracer");
    }
    bench.write("suite.py", "import pytest\n@pytest.mark.limit_memory('24')\ndef test_bad():\n    pass\n");
    assert!(gate(bench, &[], "", "", 3).stdout.contains(r#"write one like limit_memory("24 MB")"#));
}

/// Each recipe has a `small_` test that is over its limit, and one that is as large and within its own.
fn follow_recipe(bench: &Bench, runner: &str) {
    let page = Page::read("docs/tests.md");
    bench.write("memory.toml", page.blocks("toml").next().unwrap());
    bench.write("as_phase.sh", include_str!("../../docs/examples/as_phase.sh"));
    let line = page.commands(&["sh"]).into_iter().find(|line| line.contains(runner)).unwrap();
    let line = line.replace("tracer gate", "./tracer gate --verdict verdict.json");
    let run = Started::new(bench.command("sh").args(["-c", &line]).env("CARGO_TARGET_DIR", "target")).finish();
    assert_eq!(run.status, 1, "{}{}", run.stdout, run.stderr);
    let verdict: Value = serde_json::from_str(&bench.read("verdict.json")).unwrap();
    assert_eq!((over(&verdict), verdict["checks"].as_array().unwrap().len()), (vec!["small_job"], 3), "{}", run.stderr);
}

fn cargo_nextest(bench: &Bench) {
    bench.write("Cargo.toml", "[package]\nname = 'jobs'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n");
    let test = |name| format!("#[test] fn {name}() {{ assert!(std::hint::black_box(vec![1u8; 20 << 20])[9] == 1) }}");
    bench.write("lib.rs", test("small_job") + &test("large_job"));
    bench.tool("cargo", &["nextest", "run", "--no-run", "--target-dir", "target"]);
    follow_recipe(bench, "cargo nextest");
}

fn ctest(bench: &Bench) {
    let program = bench.path(&bench.build("stages"));
    let tests =
        ["small_job", "large_job"].map(|name| format!("add_measured_test({name} {} quiet)\n", program.display()));
    let function = Page::read("docs/tests.md").blocks("cmake").next().unwrap().to_owned();
    let start = "cmake_minimum_required(VERSION 3.20)\nproject(jobs NONE)\nenable_testing()\n";
    bench.write("CMakeLists.txt", start.to_owned() + &function + &tests.concat());
    bench.tool("cmake", &["-B", "build"]);
    follow_recipe(bench, "ctest");
}
