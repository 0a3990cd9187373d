//! Go programs that have only their own table of functions, built by whichever `go` is first on PATH.

use super::source;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[Need::Root, Need::Compiler("go")] stripped_cgo_has_names, a_stripped_cgo_pie_has_names]
}

fn has_names(bench: &Bench, mode: &str) {
    compile(bench, "go", &["build", mode, "-ldflags=-s -w", "-o", "grow", &source("grow.go")]);
    let (flame, run) = bench.flame("peak_anon", &["--blame", "touch"], &["./grow"]);
    flame.mib(&["runtime.main", "main.main (grow.go:34)", "main.load"], 46.0..=50.0);
    assert!(run.value("heap_allocations") >= 4 * 501 && run.warns("Go has a garbage-collected heap"));
}

fn stripped_cgo_has_names(bench: &Bench) {
    has_names(bench, "-buildmode=exe");
}

fn a_stripped_cgo_pie_has_names(bench: &Bench) {
    has_names(bench, "-buildmode=pie");
}
