//! tracer under strain, beside another tracer, and killed.

use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] two_tracers_see_one_target_alike, one_tracer_runs_inside_another, full_maps_are_labelled;
        [Need::AnyBackend] a_thousand_threads_are_followed, few_descriptors_give_an_error_or_a_label;
        [Need::Root] dying_before_the_start_leaves_nothing, dying_during_the_run_leaves_nothing,
            dying_at_the_end_leaves_nothing, a_killed_process_group_leaves_no_cgroup;
        [Need::AnyBackend] a_panic_ends_tracer_alone;
    ]
}

fn two_tracers_see_one_target_alike(bench: &Bench) {
    let script = format!("echo $$; exec {}", bench.build("service"));
    let mut first = Started::new(&mut bench.runner(&[], &["sh", "-c", &script]));
    let pid = first.hear("");
    first.hear("ready");
    let attach = |file| {
        let mut tracer = Started::new(&mut bench.tracer(&["attach", "--pid", &pid, "--json", file]));
        tracer.hear_on_stderr("attached to");
        tracer
    };
    let (second, brief) = (attach("second.json"), attach("brief.json"));
    // Taking its probes away must leave those of the others.
    brief.signal(Signal::SIGINT);
    assert_eq!(brief.finish().status, 0);
    let first = bench.report(first, 0);
    first.mib("peak_anon", 95.5..=97.0).beside_mappings("peak_heap", 32 * MIB);
    let second = bench.report_in("second.json", second, 0);
    second.exactly("peak_heap", 32 * MIB).exactly("heap_allocations", 32).mib("peak_anon", 95.5..=97.0);
}

fn one_tracer_runs_inside_another(bench: &Bench) {
    let program = bench.build("hold");
    let outer = bench.run(&[], &["./tracer", "run", "--json", "inner.json", "--", &program, "100"]);
    let inner = Run { report: serde_json::from_str(&bench.read("inner.json")).unwrap(), ..Run::default() };
    inner.exactly("peak_heap", 100 * MIB).mib("peak_anon", 99.7..=101.0);
    let row = outer.processes().iter().find(|process| process["command"][0] == program).unwrap();
    assert_eq!(row["metrics"]["peak_anon"]["value"], inner.value("peak_anon"));
    // The inner tracer needs ptrace for itself, so the outer one cannot hold its children.
    assert_eq!(outer.quality("peak_heap"), "incomplete");
}

/// The figure is in the range, or is labelled as a lower bound and is one, or is absent.
#[track_caller]
fn assert_right_or_labelled(run: &Run, metric: &str, least: f64, most: f64) {
    match run.quality(metric) {
        "unavailable" => assert!(run.report["metrics"][metric]["value"].is_null()),
        "incomplete" => _ = run.mib(metric, 0.0..=most),
        _ => _ = run.mib(metric, least..=most),
    }
}

fn full_maps_are_labelled(bench: &Bench) {
    let cramped = |arguments: &[&str]| Started::new(bench.tracer(arguments).env("TRACER_WITHOUT", "room"));
    let program = bench.build("crowd");
    let run = bench.report(cramped(&["run", "--json", "report.json", "--folded", "stacks", "--", &program]), 0);
    assert!(run.stdout == "dispersed\n" && run.report["lost_events"].as_u64().unwrap() > 0);
    for (metric, most) in [("peak_footprint", 36.0), ("peak_anon", 38.0), ("peak_heap", 30.0)] {
        assert_eq!(run.mib(metric, 0.0..=most).quality(metric), "incomplete", "{metric}");
    }
    assert_eq!(Flame::parse(&bench.read("stacks")).under(&[]), run.value("peak_anon"));
    let verbose = cramped(&["run", "--verbose", "--", &program]).finish().stderr;
    assert!(verbose.contains("there was no room for an address space"), "{verbose}");
    assert_eq!(cramped(&["gate", "--max", "peak_footprint=1GiB", "--", &program]).finish().status, 4);
    // With no room for unwind rules, the collector walks every stack.
    let deep = ["run", "--json", "report.json", "--", &bench.build("deep"), "20"];
    assert_eq!(bench.report(cramped(&deep), 0).exactly("heap_allocations", 1000).report["unwinding"]["complete"], 1000);
}

fn a_thousand_threads_are_followed(bench: &Bench) {
    let program = bench.build("thousand_threads");
    let (flame, run) = bench.flame("peak_anon", &[], &[&program]);
    // 47.7 MiB of blocks, two or three pages of each stack, and a spike of 8 MiB.
    run.mib("peak_anon", 63.0..=70.0 + rounding_mib(1000));
    assert_eq!((run.processes().len(), &run.report["lost_events"]), (1, &0.into()));
    if bench.is_ebpf() {
        // libc makes one small allocation for each thread.
        run.exactly("heap_allocations", 2000).mib("peak_heap", 47.68..=48.1);
        flame.mib(&["work"], 47.0..=48.5);
    }
}

fn few_descriptors_give_an_error_or_a_label(bench: &Bench) {
    let (program, mut statuses) = (bench.build("crowd"), Vec::new());
    for limit in [8, 14, 20, 32, 48, 64, 96] {
        let tracer = bench.runner(&[], &[&program]);
        let mut command = bench.command("prlimit");
        command.arg(format!("--nofile={limit}")).arg(tracer.get_program()).args(tracer.get_args());
        let mut run = Started::new(&mut command).finish();
        statuses.push(run.status);
        if run.status == 125 && run.stdout.is_empty() {
            assert!(run.stderr.contains("ulimit -n"), "{limit}: {}", run.stderr);
            continue;
        }
        assert_eq!((run.status, run.stdout.as_str()), (0, "dispersed\n"), "{limit}: {}", run.stderr);
        run.report = serde_json::from_str(&bench.read("report.json")).unwrap();
        assert_right_or_labelled(&run, "peak_footprint", 29.0, 36.0 + rounding_mib(400));
        assert_right_or_labelled(&run, "peak_heap", 30.0, 30.0);
    }
    assert_eq!((statuses[0], statuses.last()), (125, Some(&0)));
}

/// A system call and its first argument, for `die_at`.
type Stage = (libc::c_long, i64);

const ANY: i64 = -1;
/// glibc takes the older call where there is one.
const MKDIR: libc::c_long = if IS_X86 { 83 } else { libc::SYS_mkdirat };
const NEVER: Stage = (libc::SYS_reboot, ANY);

/// Traces a script under a memory limit, with a tracer that dies at `stage`.
fn doomed(bench: &Bench, (call, argument): Stage, script: &str) -> Started {
    let tracer = ["./tracer", "run", "--memory-limit", "1GiB", "--", "sh", "-c", script];
    Started::new(bench.command(bench.path("die_at")).args([call.to_string(), argument.to_string()]).args(tracer))
}

/// Waits for tracer to die of the signal, and returns its pid.
fn await_death(doomed: &mut Started, signal: Signal) -> String {
    let line = doomed.hear_on_stderr("died: ");
    let pid = line.strip_prefix("died: ").and_then(|rest| rest.strip_suffix(&format!(" {}", signal as i32)));
    pid.unwrap_or_else(|| panic!("it should die of {signal}, and {line}")).to_owned()
}

fn kernel_mounts() -> usize {
    let mounts = std::fs::read_to_string("/proc/mounts").unwrap();
    [" bpf ", " tracefs ", " debugfs ", " cgroup"].iter().map(|kind| mounts.matches(kind).count()).sum()
}

/// Waits until every process has ended, and returns what the script has printed.
#[track_caller]
fn assert_nothing_is_left(doomed: Started, tracer: &str) -> String {
    let run = doomed.finish();
    assert!(run.status == 0 && !run.stderr.contains("left stopped"), "{}: {}", run.status, run.stderr);
    assert_eq!(cgroups_made_by(Some(tracer)), [] as [PathBuf; 0]);
    run.stdout
}

fn dying_before_the_start_leaves_nothing(bench: &Bench) {
    bench.build("die_at");
    let load_program = (libc::SYS_bpf, 5);
    for stage in [(MKDIR, ANY), load_program, (libc::SYS_ptrace, libc::PTRACE_SEIZE.into())] {
        let mut doomed = doomed(bench, stage, "echo ran");
        let tracer = await_death(&mut doomed, Signal::SIGSYS);
        assert_eq!(assert_nothing_is_left(doomed, &tracer), "", "{stage:?}");
    }
}

fn dying_during_the_run_leaves_nothing(bench: &Bench) {
    let (_, service, crowd, mounts) =
        (bench.build("die_at"), bench.build("service"), bench.build("crowd"), kernel_mounts());
    let held_at_exec = (libc::SYS_ptrace, libc::PTRACE_GETEVENTMSG.into());
    let paused_at_a_library = (libc::SYS_ptrace, libc::PTRACE_GETSIGINFO.into());
    let while_forking = format!("{crowd} | {{ read line; kill -9 $PPID; }} & {crowd}; {crowd}; wait");
    for (stage, first, signal) in [
        (held_at_exec, ":", Signal::SIGSYS),
        (paused_at_a_library, ":", Signal::SIGSYS),
        (NEVER, while_forking.as_str(), Signal::SIGKILL),
    ] {
        let mut doomed = doomed(bench, stage, &format!("{first}; echo pid $$; exec {service}"));
        let tracer = await_death(&mut doomed, signal);
        let pid = nix::unistd::Pid::from_raw(doomed.hear("pid ")[4..].parse().unwrap());
        doomed.hear_on_stderr("reaped: link-keeper");
        doomed.hear("ready");
        assert!(!has_breakpoints(pid), "{stage:?}");
        // The command keeps its limit for as long as it runs.
        assert_eq!((cgroups_made_by(Some(&tracer)).len(), kernel_mounts()), (1, mounts));
        assert_eq!(assert_nothing_is_left(doomed, &tracer), "grown\n", "{stage:?}");
    }
}

fn dying_at_the_end_leaves_nothing(bench: &Bench) {
    bench.build("die_at");
    // The first process that tracer kills is a helper of its own, once the profile is made.
    let mut doomed = doomed(bench, (libc::SYS_kill, ANY), "exec 3<&0; { cat <&3; echo survived; } &");
    let tracer = await_death(&mut doomed, Signal::SIGSYS);
    assert_eq!(assert_nothing_is_left(doomed, &tracer), "survived\n");
}

fn a_killed_process_group_leaves_no_cgroup(bench: &Bench) {
    let tracer = ["/usr/bin/setsid", "./tracer", "run", "--memory-limit", "1GiB", "--", "sh", "-c", "kill -9 0"];
    let reaper = bench.path(&bench.build("die_at"));
    let mut doomed =
        Started::new(bench.command(reaper).args([NEVER.0, NEVER.1].map(|number| number.to_string())).args(tracer));
    let tracer = await_death(&mut doomed, Signal::SIGKILL);
    assert_nothing_is_left(doomed, &tracer);
}

fn a_panic_ends_tracer_alone(bench: &Bench) {
    let mut runner = bench.runner(&[], &["sh", "-c", "read line; echo survived"]);
    let mut tracer = Started::new(runner.env("TRACER_WITHOUT", "collector"));
    tracer.hear_on_stderr("Please report it");
    let run = tracer.finish();
    assert_eq!((run.status, run.stdout.as_str()), (125, "survived\n"), "{}", run.stderr);
}
