//! Beside other load, on kernels that skip a tracepoint's program while another task is preempted in it.

use nix::sys::signal::Signal;

use crate::live::saving::saved;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] no_process_is_lost, a_report_on_request_has_every_mapping, only_draining_is_favoured,
            a_preempted_probe_hides_no_mapping;
        [Need::Root, Need::Machine("Linux 7.0", needs_twins)] the_twins_alone_see_everything,
            without_twins_a_figure_is_right_or_incomplete;
    ]
}

/// They are killed when they are dropped.
fn noise(bench: &Bench) -> [Started; 2] {
    let program = bench.path(&bench.build("noise"));
    [(); 2].map(|()| Started::new(&mut bench.command(&program)))
}

fn trace_without(bench: &Bench, features: &str, flags: &[&str], command: &[&str]) -> Run {
    bench.report(Started::new(bench.runner(flags, command).env("TRACER_WITHOUT", features)), 0)
}

#[track_caller]
fn assert_whole_brood(run: &Run) {
    assert_eq!(run.processes().len(), 105);
    assert_eq!(run.mib("peak_anon", 100.0..=125.0 + rounding_mib(1000)).quality("peak_virtual_anon"), "exact");
    if has_charges() {
        assert_eq!(run.mib("peak_footprint", 100.0..=115.0 + rounding_mib(1000)).quality("peak_anon"), "exact");
    }
}

fn no_process_is_lost(bench: &Bench) {
    let (program, _noise) = (bench.build("brood"), noise(bench));
    for flags in [&[][..], &["--no-heap"]] {
        assert_whole_brood(&bench.run(flags, &[&program]));
    }
}

fn a_report_on_request_has_every_mapping(bench: &Bench) {
    let (program, _noise) = (bench.build("reserve"), noise(bench));
    let mut target = Started::new(bench.command("sh").args(["-c", &format!("read line; exec {program}")]));
    let pid = target.pid().to_string();
    let mut tracer = Started::new(&mut bench.tracer(&["attach", "--pid", &pid, "--report-dir", "."]));
    tracer.hear_on_stderr("attached to");
    target.say("\n");
    target.hear("ready");
    tracer.signal(Signal::SIGUSR1);
    let (_, run) = saved(bench, &mut tracer, "request");
    assert_eq!(run.mib("peak_virtual_anon", 1000.0..=1001.0).quality("peak_virtual_anon"), "exact");
}

/// Before Linux 6.2 it can, and the figure then says so.
fn a_preempted_probe_hides_no_mapping(bench: &Bench) {
    let run = bench.run(&["--no-stacks"], &[&bench.build("preempting_maps")]);
    let is_short = !has_exact_counters() && run.quality("peak_virtual_anon") == "incomplete";
    run.mib("peak_virtual_anon", if is_short { 0.0 } else { 2008.0 }..=2010.0);
}

fn only_draining_is_favoured(bench: &Bench) {
    let mut tracer = Started::new(&mut bench.runner(&[], &["sh", "-c", "echo ready; cat"]));
    tracer.hear("ready");
    let process = procfs::process::Process::new(tracer.pid().as_raw()).unwrap();
    let threads: Vec<_> = process.tasks().unwrap().flatten().filter_map(|thread| thread.stat().ok()).collect();
    let ordinary = process.stat().unwrap().nice;
    assert!(threads.iter().any(|thread| thread.comm == "waiter"));
    for thread in threads.iter().filter(|thread| thread.comm != "collector") {
        assert_eq!(thread.nice, ordinary, "{}", thread.comm);
    }
    bench.report(tracer, 0);
}

/// Alone, a twin can be skipped too, wherever the kernel preempts. All else must then still be seen.
fn the_twins_alone_see_everything(bench: &Bench) {
    let was_skipped = |run: &Run, metric: &str| {
        let reason = run.report["metrics"][metric]["reason"].as_str().unwrap_or_default();
        run.quality(metric) == "incomplete" && reason.contains("the kernel skipped")
    };
    let features = "fixed-preemption,first-twins";
    let run = trace_without(bench, features, &[], &[&bench.build("brood")]);
    assert_eq!(run.processes().len(), 105);
    if !was_skipped(&run, "peak_anon") && !was_skipped(&run, "peak_virtual_anon") {
        assert_whole_brood(&run);
    }
    let run = trace_without(bench, features, &[], &["env", &bench.build("heap_calls")]);
    assert!(run.quality("heap_allocated") == "exact" || was_skipped(&run, "heap_allocated"));
    assert_eq!(run.processes()[1]["metrics"]["heap_allocated"]["value"], 51_100);
    assert!(run.processes().iter().all(|process| !process["end_ns"].is_null()));
}

fn without_twins_a_figure_is_right_or_incomplete(bench: &Bench) {
    let (brood, reserve, _noise) = (bench.build("brood"), bench.build("reserve"), noise(bench));
    for (program, metric, least, most) in
        [(brood, "peak_anon", 100.0, 125.0), (reserve, "peak_virtual_anon", 1000.0, 1001.0)]
    {
        let run = trace_without(bench, "twins", &["--no-heap"], &[&program]);
        run.mib(metric, if run.quality(metric) == "incomplete" { 0.0 } else { least }..=most);
    }
}
