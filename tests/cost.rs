//! Which probes a trace pays for, and what it still knows without them.

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_run_for_people_drops_dear_probes_and_says_so_once, what_needs_the_heap_keeps_its_probes,
            large_blocks_in_reused_pages_name_their_holder, later_processes_run_unprobed,
            attach_sees_each_call_with_or_without_tracing_calls;
        [Need::Root, CHARGES] refused_calls_change_nothing_during_attach, forks_that_outlive_the_probes_cost_a_few_pages_at_most;
        [] contrary_flags_are_refused;
    ]
}

const GONE: &str = "every probe is gone";

fn a_run_for_people_drops_dear_probes_and_says_so_once(bench: &Bench) {
    let reuse = bench.build("reuse");
    let mut tracer = Started::new(&mut bench.tracer(&["run", "--verbose", "--html", "page.html", "--", &reuse]));
    tracer.hear_on_stderr(GONE);
    let run = tracer.finish();
    let told: Vec<_> = run.stderr.lines().filter(|line| line.contains("--heap")).collect();
    assert!(run.status == 0 && matches!(told[..], [line] if line.contains("may be stale")), "{}", run.stderr);
    assert!(run.stderr.contains("then by touch)"), "{}", run.stderr);
}

fn what_needs_the_heap_keeps_its_probes(bench: &Bench) {
    let flood = bench.build("flood");
    let is_dropped = |flags: &[&str]| {
        let run = bench.call(&[&["run"], flags, &["--", &flood]].concat());
        assert_eq!(run.status, 0, "{flags:?}: {}", run.stderr);
        run.stderr.contains("--heap keeps the probes")
    };
    let keeping: [&[&str]; 5] = [
        &["--heap"],
        &["--json", "report.json"],
        &["--record", "recording"],
        &["--blame", "allocation"],
        &["--html", "page.html", "--metric", "peak_heap"],
    ];
    for flags in keeping {
        assert!(!is_dropped(flags), "{flags:?}");
    }
    assert!(is_dropped(&[]) && is_dropped(&["--json", "report.json", "--max-overhead", "10%"]));
}

fn large_blocks_in_reused_pages_name_their_holder(bench: &Bench) {
    let reuse = bench.build("reuse");
    for layout in ["packed", "apart", "threaded"] {
        let flags =
            [ROOMY_BUFFER, "--verbose", "--max-overhead", "90%", "--folded", "stacks", "--metric", "peak_footprint"];
        let mut tracer = Started::new(&mut bench.runner(&flags, &[&reuse, layout]));
        tracer.hear_on_stderr("probed the large requests");
        let run = bench.report(tracer, 0);
        assert_eq!((run.quality("peak_heap"), &run.report["settings"]["blame"]), ("incomplete", &"touch".into()));
        let flame = Flame::parse(&bench.read("stacks"));
        assert_eq!(flame.under(&[]), run.value("peak_footprint"));
        flame.mib(&["build"], 62.0..=67.0).mib(&["load"], 0.0..=4.5);
        // The probes had learnt who holds this block.
        flame.mib(&["main", "reserve"], 15.9..=16.1).mib(&["scribble"], 0.0..=0.0);
    }
}

fn later_processes_run_unprobed(bench: &Bench) {
    let script = format!("{} && {} 48", bench.build("reuse"), bench.build("hold"));
    let flags = ["--verbose", "--max-overhead", "10%"];
    let mut tracer = Started::new(&mut bench.runner(&flags, &["sh", "-c", &script]));
    tracer.hear_on_stderr(GONE);
    let run = bench.report(tracer, 0);
    assert!(!run.stderr.contains("functions in process"), "{}", run.stderr);
    let last = &run.processes().last().unwrap()["metrics"];
    assert_mib("the last process's peak", last["peak_anon"]["value"].as_u64().unwrap(), 47.7..=49.0);
}

fn forks_that_outlive_the_probes_cost_a_few_pages_at_most(bench: &Bench) {
    let flags = [ROOMY_BUFFER, "--verbose", "--max-overhead", "90%"];
    let mut tracer = Started::new(&mut bench.runner(&flags, &[&bench.build("reuse"), "forked"]));
    tracer.hear_on_stderr(GONE);
    let run = bench.report(tracer, 0);
    assert_eq!(run.processes().len(), 2);
    // On Debian's kernels in QEMU a few pages of code still go unseen, and the figure must say so.
    let bound = run.report["metrics"]["peak_footprint"]["error_bound"].as_u64();
    let is_bounded = run.quality("peak_footprint") == "approximate" && bound.is_some_and(|bytes| bytes <= 64 << 10);
    assert!(run.quality("peak_footprint") == "exact" || is_bounded, "{}", run.stderr);
}

fn attach_sees_each_call_with_or_without_tracing_calls(bench: &Bench) {
    const HELD: [(&str, f64); 13] = [
        ("unmapped_in_part", 6.0),
        ("populated", 5.0),
        ("moved", 7.0),
        ("shrunk", 2.0),
        ("committed", 3.0),
        ("replaced", 1.0),
        ("discarded", 4.0),
        ("locked", 2.0),
        ("broke", 3.0),
        ("segment", 4.0),
        ("written", 6.0),
        ("refused", 2.0),
        ("topped", 32.0),
    ];
    let changes = bench.build("changes");
    let virtual_peaks = ["", "quiet-calls"].map(|without| {
        let (run, flame) = attached(bench, &changes, without);
        for (function, held) in HELD {
            flame.mib(&["main", function], held - 0.1..=held + 0.1);
        }
        run.mib("peak_footprint", 76.7..=78.0);
        assert!(has_charges() || run.quality("peak_footprint") == "approximate");
        ["peak_virtual", "peak_virtual_anon"].map(|metric| run.value(metric))
    });
    assert_eq!(virtual_peaks[0], virtual_peaks[1]);
}

fn refused_calls_change_nothing_during_attach(bench: &Bench) {
    bench.data(16);
    let (run, flame) = attached(bench, &bench.build("refusals"), "");
    run.mib("peak_locked", 4.0..=4.01).mib("peak_footprint", 27.7..=29.0).mib("peak_virtual_anon", 32.0..=42.0);
    flame.mib(&["main", "kept"], 15.9..=16.1).mib(&["main", "moved"], 7.9..=8.1);
}

/// Attaches to a program that changes its mappings between two handshakes.
fn attached(bench: &Bench, program: &str, without: &str) -> (Run, Flame) {
    let mut target = Started::new(&mut bench.command(program));
    target.hear("ready");
    let pid = target.pid().to_string();
    let mut command = bench.tracer(&["attach", "--pid", &pid, "--json", "report.json", "--folded", "stacks"]);
    let mut tracer =
        Started::new(command.args(["--no-heap", "--metric", "peak_footprint"]).env("TRACER_WITHOUT", without));
    tracer.hear_on_stderr("tracer: attached to");
    assert_eq!(traces_calls(&tracer), !without.is_empty() || !has_charges());
    target.say("\n");
    target.hear("changed");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    assert_eq!(target.finish().status, 0);
    (run, Flame::parse(&bench.read("stacks")))
}

/// Whether it has a link to the tracepoint that every system call passes.
fn traces_calls(tracer: &Started) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", tracer.pid())).unwrap().flatten();
    descriptors.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).any(|text| text.contains("sys_exit"))
}

fn contrary_flags_are_refused(bench: &Bench) {
    for other in [&["--no-heap"][..], &["--max-overhead", "5%"]] {
        let run = bench.call(&[&["run", "--heap"], other, &["--", "true"]].concat());
        assert!(run.status != 0 && run.stderr.contains("--heap") && run.stderr.contains(other[0]), "{}", run.stderr);
    }
}
