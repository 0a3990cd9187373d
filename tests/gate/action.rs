//! The GitHub Action's script, in the environment that a runner gives it.

use std::os::unix::process::CommandExt;
use std::path::Path;

use super::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] every_input_reaches_the_script, bad_inputs_are_refused;
        [Need::Root] a_step_has_a_status_a_summary_and_results, a_step_updates_and_uses_a_baseline,
            variables_pass_sudo_and_stay_off_its_command_line;
        [Need::Root, Need::Installed("curl"), Need::Installed("python3")]
            a_release_is_checked_and_used_or_else_tracer_is_built;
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

fn write_script(bench: &Bench, name: &str, script: &str) {
    // A file that this process has open for writing could not be run.
    bench.tool("sh", &["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#, name, script]);
}

/// Runs the step as `nobody`. `cargo` only prints its arguments. `sudo` logs its own, and keeps no variable.
fn users_step(bench: &Bench, variables: &[(&str, &str)]) -> Run {
    bench.tool("cp", &["-r", &format!("{REPOSITORY}/action"), "."]);
    write_script(bench, "cargo", r#"echo cargo "$@""#);
    write_script(bench, "sudo", r#"echo "$@" >> sudo.log; shift; exec env -i SUDO_UID=7 "$@""#);
    let folder = bench.path("").display().to_string();
    let mut command = bench.command("bash");
    command.arg("action/gate.sh").uid(NOBODY).env_clear().env("PATH", format!("{folder}:/usr/bin:/bin"));
    command.envs(["RUNNER_TEMP", "GITHUB_ACTION_PATH"].map(|name| (name, &folder))).env("GITHUB_OUTPUT", "out");
    Started::new(command.env("GATE_RUN", "make").envs(variables.iter().copied())).finish()
}

fn variables_pass_sudo_and_stay_off_its_command_line(bench: &Bench) {
    write_script(bench, "shows", r#"printf '%s|' "$TOKEN" "$SUDO_UID" "${PATH##*:}"; stat -c %a tracer-variables.*"#);
    let token = "secret \"$(id)' `\n\\";
    let run = users_step(bench, &[("GATE_TRACER", "./shows"), ("TOKEN", token), ("SUDO_UID", "8")]);
    assert!(run.stdout.starts_with(&format!("{token}|7|/bin|600\n")), "{}{}", run.stdout, run.stderr);
    let log = bench.read("sudo.log");
    assert!(log.contains("./shows gate --name=make") && !log.contains("secret"), "{log}");
    assert!(!bench.tool("ls", &[]).contains("tracer-variables"));
}

fn a_release_is_checked_and_used_or_else_tracer_is_built(bench: &Bench) {
    let name = format!("tracer-1.2.3-{}-linux", std::env::consts::ARCH);
    let release = "site/owner/tracer/releases/download/v1.2.3";
    bench.tool("mkdir", &["-p", release, &format!("{name}/bin"), "tracer-build/release"]);
    write_script(bench, &format!("{name}/bin/tracer"), r#"echo released "$1""#);
    write_script(bench, "tracer-build/release/tracer", r#"echo built "$1""#);
    bench.tool("sh", &["-c", "tar -czf $0/$1.tar.gz $1 && cd $0 && sha256sum *.gz > SHA256SUMS", release, &name]);
    let serve = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "site", "0"];
    let mut server = Started::new(bench.command("python3").args(serve));
    let greeting = server.hear("Serving");
    let url = greeting.split_once('(').unwrap().1.split_once("/)").unwrap().0;
    let at =
        |tag| users_step(bench, &[("GITHUB_SERVER_URL", url), ("GATE_REPOSITORY", "owner/tracer"), ("GATE_REF", tag)]);

    let run = at("v1.2.3");
    assert!(run.stdout.starts_with("released gate\n"), "{}{}", run.stdout, run.stderr);
    let build = format!("cargo build --release --locked --package tracer --target-dir {}", bench.path("").display());
    for run in ["v2.0.0", "main", ""].map(at) {
        assert!(run.stdout.starts_with(&format!("{build}/tracer-build\nbuilt gate\n")), "{}{}", run.stdout, run.stderr);
    }
    bench.write(&format!("{release}/{name}.tar.gz"), "something else");
    let run = at("v1.2.3");
    assert!(run.status == 2 && run.stdout.contains("does not match"), "{}{}", run.stdout, run.stderr);
}
