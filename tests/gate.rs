//! `tracer gate`. Most of these tests measure `indexer`, whose three arguments each grow one part of its memory.

mod action;
mod baselines;
mod formats;
mod rules;
mod statuses;
mod teams;

use serde_json::Value;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    [statuses::tests(), rules::tests(), baselines::tests(), teams::tests(), formats::tests(), action::tests()]
        .into_iter()
        .flatten()
        .collect()
}

/// Runs `tracer gate` with these words, and expects a status. The run's `report` is the verdict, if there is one.
#[track_caller]
fn gate_with(bench: &Bench, words: &[&str], status: i32) -> Run {
    let _ = std::fs::remove_file(bench.path("verdict.json"));
    let mut run = bench.call(&[&["gate", "--verdict", "verdict.json"], words].concat());
    assert_eq!(run.status, status, "{words:?}: {}", run.stderr);
    if bench.path("verdict.json").exists() {
        run.report = json(bench, "verdict.json");
        assert_eq!(run.report["status"], status);
    }
    run
}

#[track_caller]
pub fn gate(bench: &Bench, line: &str, status: i32) -> Run {
    gate_with(bench, &line.split_whitespace().collect::<Vec<_>>(), status)
}

fn json(bench: &Bench, name: &str) -> Value {
    serde_json::from_str(&bench.read(name)).unwrap()
}

/// Writes a changed copy of a JSON file.
fn edit(bench: &Bench, from: &str, to: &str, change: impl FnOnce(&mut Value)) {
    let mut value = json(bench, from);
    change(&mut value);
    bench.write(to, value.to_string());
}

#[track_caller]
pub fn says(run: &Run, text: &str) {
    assert!(run.stderr.contains(text), "{text:?} is not in: {}", run.stderr);
}

/// The figure of one of the verdict's checks.
#[track_caller]
fn measured(run: &Run, check: usize) -> u64 {
    run.report["checks"][check]["measured"]["value"].as_u64().unwrap()
}

/// The largest cause of one kind, in the verdict's first check.
#[track_caller]
pub fn cause<'a>(run: &'a Run, kind: &str) -> &'a Value {
    let causes = run.report["checks"][0]["causes"].as_array().unwrap();
    causes.iter().find(|cause| cause["kind"] == kind).unwrap_or_else(|| panic!("no {kind} in: {}", run.stderr))
}
