//! Names from files that are not in the binary: split DWARF, `--debug-dir` and debuginfod.

mod debuginfod;
mod server;

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    let own = tests![
        [Need::Root, Need::Installed("rustc")] a_packed_rust_program_has_its_inlined_frames;
        [Need::Root, Need::Installed("dwp")] split_units_are_found_loose_and_packed;
        [Need::Root] a_recording_gets_the_names_of_the_unstripped_program, a_folder_that_names_nothing_says_so,
            phases_and_diffs_follow_the_new_names;
    ];
    own.into_iter().chain(debuginfod::tests()).collect()
}

const ID: &str = "feedface";
/// In `sites.c`, it holds 32 MiB.
const INLINED: [&str; 3] = ["main (sites.c:17)", "inlined (sites.c:10)", "dense (sites.c:6)"];

/// Leaves `STEM.full`, and `STEM.debug`, with the stripped program.
fn build_stripped(bench: &Bench, stem: &str, id: &str) {
    bench.build_with(&format!("{stem}.c"), &[&format!("-Wl,--build-id=0x{id}")]);
    bench.tool("cp", &[stem, &format!("{stem}.full")]);
    bench.tool("objcopy", &["--only-keep-debug", stem, &format!("{stem}.debug")]);
    bench.tool("strip", &[stem]);
}

fn record(bench: &Bench, file: &str, command: &[&str]) -> Run {
    bench.run(&["--record", file], command)
}

/// `tracer report`, with its JSON and the stacks of `peak_heap`.
fn report(bench: &Bench, words: &[&str]) -> (Flame, Run) {
    let outputs = ["report", "--json=report.json", "--folded=stacks.folded", "--metric=peak_heap"];
    let run = bench.report(Started::new(&mut bench.tracer(&[&outputs, words].concat())), 0);
    (Flame::parse(&bench.read("stacks.folded")), run)
}

fn a_packed_rust_program_has_its_inlined_frames(bench: &Bench) {
    let source = format!("{REPOSITORY}/tests/programs/inlined.rs");
    bench.tool("rustc", &["-O", "-g", "-Csplit-debuginfo=packed", "-Clink-arg=-Wl,--build-id", &source]);
    let chain = ["inlined::main (inlined.rs:11)", "inlined::table (inlined.rs:5)"];
    let (flame, run) = bench.flame("peak_heap", &[], &["./inlined"]);
    assert_eq!((flame.under(&chain), run.stderr.contains("left out")), (4 * MIB, false), "{}", run.stderr);

    bench.tool("mkdir", &["kept"]);
    bench.tool("cp", &["inlined", "kept/built"]);
    bench.tool("mv", &["inlined.dwp", "kept/built.dwp"]);
    let (flame, run) = bench.flame("peak_heap", &[], &["./inlined"]);
    assert!(flame.under(&chain) == 0 && run.stderr.contains("inlined.dwp\" was not found"), "{}", run.stderr);

    bench.tool("strip", &["inlined"]);
    record(bench, "job.tracer", &["./inlined"]);
    assert_eq!(report(bench, &["job.tracer", "--debug-dir=kept"]).0.under(&chain), 4 * MIB);
}

/// binutils' `dwp` reads only DWARF 4.
fn split_units_are_found_loose_and_packed(bench: &Bench) {
    let build = |optimisation| bench.build_with("sites.c", &["-gsplit-dwarf", "-gdwarf-4", optimisation]);
    let inlined = || bench.flame("peak_heap", &[], &["./sites"]);
    build("-O2");
    assert_eq!(inlined().0.under(&INLINED), 32 * MIB);
    bench.tool("dwp", &["-e", "sites"]);
    bench.tool("rm", &["sites.dwo"]);
    assert_eq!(inlined().0.under(&INLINED), 32 * MIB);

    build("-O1");
    bench.tool("rm", &["sites.dwo"]);
    let (flame, run) = inlined();
    assert_eq!((flame.under(&["inlined"]), flame.under(&["main", "dense"])), (0, 32 * MIB));
    assert!(run.stderr.contains("sites.dwp\" lacks a unit of this build"), "{}", run.stderr);
}

fn a_recording_gets_the_names_of_the_unstripped_program(bench: &Bench) {
    build_stripped(bench, "sites", ID);
    let stripped = record(bench, "stripped.tracer", &["./sites"]);
    assert!(stripped.stderr.contains("sites is stripped. For its names, trace with --record"), "{}", stripped.stderr);
    bench.tool("objcopy", &["--strip-debug", "sites.full", "sites"]);
    record(bench, "symbols.tracer", &["./sites"]);
    bench.tool("cp", &["sites.full", "sites"]);
    record(bench, "full.tracer", &["./sites"]);

    bench.tool("mkdir", &["-p", "tree/.build-id/fe", "loose/deep/er", "whole"]);
    symlink(bench.path("sites.debug"), bench.path("tree/.build-id/fe/edface.debug")).unwrap();
    bench.tool("cp", &["sites.debug", "loose/deep/er/any name"]);
    bench.tool("objcopy", &["--strip-debug", "sites.full", "loose/a"]);
    bench.tool("cp", &["sites.full", "whole"]);
    let names = |words: &[&str]| {
        let (flame, run) = report(bench, words);
        assert!(run.stderr.is_empty() && !run.stdout.contains("is stripped"), "{}{}", run.stdout, run.stderr);
        assert_eq!(flame.under(&INLINED), 32 * MIB, "{words:?}");
        let own = run.report["own_sites"]["peak_footprint"][0]["own"].clone();
        (std::collections::BTreeSet::from_iter(flame.0), run.report["top_sites"]["peak_heap"].clone(), own)
    };
    let expected = names(&["full.tracer"]);
    for folder in ["tree", "loose", "whole"] {
        for recording in ["stripped.tracer", "symbols.tracer"] {
            assert_eq!(names(&[recording, "--debug-dir", folder]), expected, "{recording} with {folder}");
        }
    }
}

fn a_folder_that_names_nothing_says_so(bench: &Bench) {
    bench.tool("mkdir", &["-p", "other/.build-id/fe", "right"]);
    build_stripped(bench, "sites", "0badf00d");
    bench.tool("mv", &["sites.debug", "other/.build-id/fe/edface.debug"]);
    build_stripped(bench, "sites", ID);
    bench.tool("cp", &["sites", "other"]);
    bench.tool("mkfifo", &["other/pipe.debug"]);
    bench.tool("mv", &["sites.debug", "right"]);
    record(bench, "job.tracer", &["./sites"]);

    let (flame, run) = report(bench, &["job.tracer", "--debug-dir=other"]);
    assert_eq!(flame.under(&["main"]), 0);
    assert!(
        run.stderr.contains("\"other\" names nothing") && run.stderr.contains("sites [feedface]"),
        "{}",
        run.stderr
    );
    let (flame, run) = report(bench, &["job.tracer", "--debug-dir=other", "--debug-dir=right"]);
    assert!(flame.under(&INLINED) == 32 * MIB && !run.stderr.contains("right"), "{}", run.stderr);

    bench.tool("chmod", &["700", "right"]);
    let denied = Started::as_if_sudo(&mut bench.tracer(&["report", "job.tracer", "--debug-dir=right"])).finish();
    let refusals = [
        (denied, "Permission denied"),
        (bench.call(&["report", "job.tracer", "--debug-dir=absent"]), "cannot read \"absent\""),
        (bench.call(&["report", "report.json", "--debug-dir=right"]), "needs a recording"),
    ];
    for (run, cause) in refusals {
        assert!(run.status == 2 && run.stderr.contains(cause), "{}", run.stderr);
    }
}

fn phases_and_diffs_follow_the_new_names(bench: &Bench) {
    build_stripped(bench, "stages", ID);
    record(bench, "job.tracer", &["./stages"]);
    let (_, run) = report(bench, &["job.tracer", "--debug-dir=."]);
    let holder = |phase: &Value| phase["top_sites"]["growth_footprint"][0]["own"]["frames"][1].clone();
    let holders = Vec::from_iter(run.report["phases"].as_array().unwrap().iter().map(holder));
    assert_eq!(holders, ["load (stages.c:11)", "index_all (stages.c:12)", "publish (stages.c:13)"]);
    let diff = bench.call(&["diff", "job.tracer@load", "job.tracer@index", "--debug-dir=."]);
    assert!(
        diff.stdout.contains("index_all (stages.c:12)") && diff.stderr.is_empty(),
        "{}{}",
        diff.stdout,
        diff.stderr
    );
}
