//! A tiny ring and a stalled reader.

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[Need::Root] lost_events_leave_lower_bounds_that_say_so]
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
