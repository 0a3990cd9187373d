//! The GitHub Action's script, in the environment that a runner gives it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] every_input_reaches_the_script, bad_inputs_are_refused;
        [Need::Root] a_step_has_a_status_a_summary_and_results, a_step_updates_and_uses_a_baseline,
            a_runners_user_builds_tracer_and_uses_sudo;
    ]
}

#[track_caller]
fn step(bench: &Bench, inputs: &[(&str, &str)], status: i32) -> Run {
    let mut command = bench.command("bash");
    command.arg(Path::new(REPOSITORY).join("action/gate.sh")).envs(inputs.iter().copied());
    command.env("GITHUB_ACTIONS", "true").env("GATE_TRACER", bench.path("tracer")).env("RUNNER_TEMP", bench.path(""));
    for name in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        bench.write(name, "");
        command.env(name, bench.path(name));
    }
    let run = Started::new(&mut command).finish();
    assert_eq!(run.status, status, "{}{}", run.stdout, run.stderr);
    assert!(bench.read("GITHUB_OUTPUT").contains(&format!("status={status}\n")));
    run
}

fn every_input_reaches_the_script(_: &Bench) {
    let read = |name| std::fs::read_to_string(Path::new(REPOSITORY).join(name)).unwrap();
    let (metadata, script) = (read("action.yml"), read("action/gate.sh"));
    let inputs = metadata.split_once("\ninputs:\n").unwrap().1.split_once("\noutputs:").unwrap().0;
    let names: Vec<_> = inputs.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':')).collect();
    assert!(names.contains(&"run"));
    for name in names.into_iter().filter(|&name| name != "working-directory") {
        let variable = format!("GATE_{}", name.to_uppercase().replace('-', "_"));
        assert!(metadata.contains(&format!("{variable}: ${{{{ inputs.{name} }}}}")), "{name}");
        assert!(script.contains(&format!("${{{variable}:-")), "{name}");
    }
}

fn bad_inputs_are_refused(bench: &Bench) {
    assert!(step(bench, &[("GATE_RUN", " \n")], 2).stdout.contains("'run' is empty"));
    assert!(step(bench, &[("GATE_RUN", "true"), ("GATE_UPDATE_BASELINE", "yes")], 2).stdout.contains("true or false"));
}

fn a_step_has_a_status_a_summary_and_results(bench: &Bench) {
    bench.build("indexer");
    let script = ("GATE_RUN", "echo 'two  words'\n./indexer 16 0 0\n");
    let run = step(bench, &[script, ("GATE_MAX", "peak_footprint = 8 MiB\r\n\n peak_file=1G\n"), ("GATE_RUNS", "")], 1);
    assert_eq!(run.stdout, "two  words\n");
    says(&run, "::error title=Memory gate%3A peak_footprint::");
    assert!(bench.read("GITHUB_STEP_SUMMARY").contains("load_index"));
    let outputs = bench.read("GITHUB_OUTPUT");
    let results = outputs.lines().find_map(|line| line.strip_prefix("results=")).unwrap();
    assert_eq!(std::fs::read_dir(results).unwrap().count(), 6);
    assert_eq!(json(bench, &format!("{results}/verdict.json"))["checks"].as_array().unwrap().len(), 2);
    step(bench, &[("GATE_RUN", "false | cat\ntrue"), ("GATE_MAX", "peak_anon=1G")], 3);
    assert!(step(bench, &[script, ("GATE_MAX", "peak=1G")], 2).stdout.contains("before it had a verdict"));
}

fn a_step_updates_and_uses_a_baseline(bench: &Bench) {
    bench.build("indexer");
    let (baseline, larger) = (("GATE_BASELINE", "my base.json"), ("GATE_RUN", "./indexer 24 0 0"));
    step(bench, &[baseline, ("GATE_RUN", "./indexer 16 0 0"), ("GATE_UPDATE_BASELINE", "True")], 0);
    step(bench, &[baseline, larger], 1);
    step(bench, &[baseline, larger, ("GATE_TOLERANCE", "60%"), ("GATE_RUNS", "2")], 0);
    step(bench, &[baseline, larger, ("GATE_ARGUMENTS", "--compare=peak_file=1G\n --compare  peak_swap = 1 G\n")], 0);
}

/// `cargo` and `sudo` are stand-ins that print their arguments.
fn a_runners_user_builds_tracer_and_uses_sudo(bench: &Bench) {
    std::fs::copy(Path::new(REPOSITORY).join("action/gate.sh"), bench.path("gate.sh")).unwrap();
    for name in ["cargo", "sudo"] {
        bench.tool("sh", &["-c", &format!("printf '#!/bin/sh\\necho {name} \"$@\"' > {name}")]);
        std::fs::set_permissions(bench.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let folder = bench.path("").display().to_string();
    let path = format!("{folder}:/usr/bin:/bin");
    let mut command = bench.command("bash");
    command.arg("gate.sh").uid(NOBODY).env_clear().env("PATH", &path).env("GATE_RUN", "make");
    command.env("RUNNER_TEMP", &folder).env("GITHUB_ACTION_PATH", &folder).env("GITHUB_OUTPUT", bench.path("out"));
    let calls = Started::new(&mut command).finish().stdout;
    let build = format!("{folder}/tracer-build");
    assert!(calls.starts_with(&format!("cargo build --release --locked --package tracer --target-dir {build}\n")));
    assert!(
        calls.contains(&format!("--preserve-env env PATH={path} {build}/release/tracer gate --name=make")),
        "{calls}"
    );
}
