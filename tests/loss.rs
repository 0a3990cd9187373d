//! A tiny ring and a stalled reader.

use nix::sys::signal::Signal;

use crate::resident::meminfo;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] lost_events_leave_lower_bounds_that_say_so, what_comes_after_a_loss_is_whole,
            processes_that_come_and_go_during_a_loss_are_known_after_it
    ]
}

fn lost_events_leave_lower_bounds_that_say_so(bench: &Bench) {
    let mut tracer =
        Started::new(&mut bench.runner(&["--buffer-size", "256KiB", "--folded", "stacks"], &[&bench.build("flood")]));
    tracer.hear("ready");
    tracer.suspend();
    tracer.say("\n");
    tracer.hear("done");
    tracer.signal(Signal::SIGCONT);
    let run = bench.report(tracer, 0);
    assert!(run.report["lost_events"].as_u64().unwrap() > 100_000 && run.warns("events were lost"));
    for metric in ["peak_heap", "heap_allocations", "heap_unfreed"] {
        assert_eq!(run.quality(metric), "incomplete", "{metric}");
    }
    assert!(
        run.value("heap_allocations") < 100_000 && run.value("peak_heap") <= 1000 && run.value("heap_unfreed") == 0
    );
    // The kernel side keeps its own maximum, so even the lost spike shows.
    run.mib("peak_anon", 31.7..=33.0);
    let flame = Flame::parse(&bench.read("stacks"));
    assert_eq!(flame.under(&[]), run.value("peak_anon"));
    let qualities = ["peak_anon", "peak_footprint"].map(|metric| run.quality(metric));
    assert_eq!(qualities, ["incomplete"; 2]);
    flame.mib(&["[lost events]"], 20.0..=33.0);
}

/// Returns the program and its tracer, which was stopped during the program's flood and has made up for that.
fn after_a_loss(bench: &Bench, program: &str, without: &str) -> [Started; 2] {
    let mut target = Started::new(&mut bench.command(bench.path(&bench.build(program))));
    target.hear("ready");
    let flags = ["attach", "--verbose", "--no-heap", "--phases", "--buffer-size=256KiB", "--json=report.json", "--pid"];
    let mut tracer = Started::new(bench.tracer(&flags).arg(target.pid().to_string()).env("TRACER_WITHOUT", without));
    tracer.hear_on_stderr("attached to");
    tracer.suspend();
    target.say("\n");
    target.hear("flooded");
    tracer.signal(Signal::SIGCONT);
    tracer.hear_on_stderr("has been read again");
    [target, tracer]
}

fn processes_that_come_and_go_during_a_loss_are_known_after_it(bench: &Bench) {
    for without in ["", "charges"] {
        let [mut target, tracer] = after_a_loss(bench, "turnover", without);
        target.say("\n");
        target.hear("done");
        tracer.signal(Signal::SIGINT);
        let run = bench.report(tracer, 0);
        // Three processes have the 32 MiB.
        assert_ne!(run.mib("end_anon", 122.5..=124.5).quality("end_anon"), "incomplete");
        run.mib("end_footprint", 58.7..=60.5)
            .mib("peak_footprint", 58.7..=60.5)
            .mib("peak_virtual_anon", 123.0..=160.0);
        let rows =
            Vec::from_iter(run.processes().iter().map(|row| {
                (row["end_ns"].is_null(), row["command"].as_array().unwrap().len(), row["parent_id"].as_u64())
            }));
        let mut children = rows[1..].to_vec();
        children.sort();
        let [ended, same, successor] = [(false, 1, Some(0)), (true, 1, Some(0)), (true, 2, Some(0))];
        assert_eq!(children, [ended, ended, same, same, successor], "{}", run.report["processes"]);
    }
}

fn what_comes_after_a_loss_is_whole(bench: &Bench) {
    let [mut target, tracer] = after_a_loss(bench, "relapse", "");
    target.say("\n");
    target.hear("done");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    let whole = if has_exact_counters() { "exact" } else { "approximate" };
    assert_eq!([run.quality("peak_anon"), run.mib("end_anon", 43.8..=44.6).quality("end_anon")], ["incomplete", whole]);
    // An attach does without the charges once any shared memory has gone to swap.
    let may_lack_files = !has_charges() || meminfo("SwapTotal:") > 0;
    let footprint = run.mib("end_footprint", 43.8..=44.9).quality("end_footprint");
    assert!(footprint == "approximate" || (may_lack_files && footprint == "incomplete"), "{footprint}");
    let gate = bench.call(&["gate", "--from", "report.json", "--max-phase", "*=1GiB"]);
    assert_eq!(gate.status, 4, "a run of the phase may have been lost: {}", gate.stderr);
    run.mib("peak_virtual_anon", 44.0..=92.0);
    let [first, child] = [0, 1].map(|row| &run.processes()[row]["metrics"]["peak_anon"]["quality"]);
    assert_eq!((first, child), (&"incomplete".into(), &whole.into()));
    let growth = &run.report["phases"][0]["metrics"]["growth_footprint"];
    assert_mib("the later phase's growth", growth["value"].as_u64().unwrap(), 3.9..=4.2);
}
