//! Signals that meet tracer's probes and its hold on the target.

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_handler_may_allocate_on_a_signal_stack, a_handler_may_fork_during_a_call,
            a_death_that_probes_caused_is_named, no_signal_is_swallowed_or_added, a_killed_keeper_costs_no_probe;
    ]
}

fn interrupted(bench: &Bench) -> String {
    bench.build_with("interrupted.c", &["-fno-builtin"])
}

fn a_handler_may_allocate_on_a_signal_stack(bench: &Bench) {
    let program = interrupted(bench);
    for case in ["stack", "low", "ignored"] {
        let run = bench.run(&[], &[&program, case]);
        assert_eq!((run.stdout.as_str(), run.quality("heap_allocations")), ("ready\ndone\n", "incomplete"), "{case}");
    }
    bench.run(&[], &[&program, "quiet"]).exactly("heap_allocations", 10);
}

fn a_handler_may_fork_during_a_call(bench: &Bench) {
    let run = bench.run(&[], &[&interrupted(bench), "fork"]);
    assert_eq!((run.stdout.as_str(), run.processes().len()), ("ready\ndone\n", 41));
}

/// `attach` holds nothing, so nobody can put the return address back.
fn a_death_that_probes_caused_is_named(bench: &Bench) {
    let mut target = Started::new(bench.command(bench.path(&interrupted(bench))).arg("stack"));
    target.hear("ready");
    let pid = target.pid().to_string();
    let mut tracer = Started::new(&mut bench.tracer(&["attach", "--pid", &pid, "--json", "report.json"]));
    tracer.hear_on_stderr("attached to");
    assert_eq!(target.finish().status, 128 + Signal::SIGILL as i32);
    let run = bench.report(tracer, 0);
    assert!(run.warns(&format!("Tracing killed pid {pid}")) && run.warns("--no-heap"), "{}", run.stderr);
}

fn no_signal_is_swallowed_or_added(bench: &Bench) {
    let program = bench.build("signalled_loader");
    for handlers in ["1", "3"] {
        assert_eq!(bench.run(&[], &[&program, handlers]).quality("peak_heap"), "exact");
    }
}

fn a_killed_keeper_costs_no_probe(bench: &Bench) {
    let mut tracer = Started::new(&mut bench.runner(&[], &[&bench.build("service")]));
    tracer.hear("ready");
    nix::sys::signal::kill(tracer.keeper(), Signal::SIGKILL).unwrap();
    bench.report(tracer, 0).beside_mappings("peak_heap", 32 * MIB);
}
