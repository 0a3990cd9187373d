//! Reports that are saved while the trace goes on.

use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;

use super::{attach, grow, ready, service};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] a_bad_folder_fails_before_the_trace;
        [Need::AnyBackend, ATTACH_ALLOWED] each_signal_saves_a_new_report, a_threshold_that_is_passed_already_saves_at_once;
        [Need::Root] a_report_shows_what_is_held_now_and_not_the_peak, a_threshold_catches_a_short_spike,
            reports_belong_to_the_caller_of_sudo, an_oom_kill_of_a_child_saves_a_report_and_the_trace_goes_on,
            an_oom_kill_of_the_target_saves_a_report, every_threshold_of_a_quick_rise_saves_its_own_moment;
    ]
}

fn stem(line: &str) -> String {
    line.split_once("tracer: saved ").unwrap().1.split_once(".{").unwrap().0.to_owned()
}

/// Waits for the next report, and reads its recording back. Its stacks are then in `stacks`.
pub fn saved(bench: &Bench, tracer: &mut Started, trigger: &str) -> (String, Run) {
    let stem = stem(&tracer.hear_on_stderr("tracer: saved "));
    let again = ["report", &format!("{stem}.tracer"), "--json=again.json", "--folded=stacks"];
    let run = bench.report_in("again.json", Started::new(&mut bench.tracer(&again)), 0);
    assert_eq!(bench.read("again.json"), bench.read(&format!("{stem}.json")));
    assert!(bench.read(&format!("{stem}.html")).ends_with("</html>\n") && run.report["trigger"] == trigger);
    assert_eq!(Flame::parse(&bench.read("stacks")).under(&[]), run.value("end_anon"));
    (stem, run)
}

fn a_bad_folder_fails_before_the_trace(bench: &Bench) {
    bench.write("file", "");
    let done = bench.call(&["run", "--report-dir", "file/reports", "--", "touch", "ran"]);
    assert!(done.status == 125 && done.stderr.contains("give --report-dir") && !bench.path("ran").exists());
}

fn each_signal_saves_a_new_report(bench: &Bench) {
    let mut service = service(bench);
    let mut tracer = attach(bench, service.pid(), &[]);
    tracer.signal(Signal::SIGUSR1);
    let (first, before) = saved(bench, &mut tracer, "request");
    before.mib("end_anon", 63.7..=65.0);
    grow(&mut service);
    tracer.signal(Signal::SIGUSR1);
    let (second, after) = saved(bench, &mut tracer, "request");
    assert!(first < second && bench.path(&format!("{first}.json")).exists());
    // Without eBPF, levels are polled.
    if bench.is_ebpf() {
        assert_eq!(after.quality("cpu_time"), "incomplete");
        after.mib("end_anon", 95.5..=97.0).exactly("end_heap", 32 * MIB);
        let [first, second] = [first, second].map(|stem| stem + ".tracer");
        assert!(bench.call(&["diff", &first, &second, "--metric=end_anon"]).stdout.contains("grow (service.c:"));
    }
    assert_eq!((service.finish().status, tracer.finish().status), (0, 0));
}

fn a_threshold_that_is_passed_already_saves_at_once(bench: &Bench) {
    let service = service(bench);
    let mut tracer = attach(bench, service.pid(), &["--report-above=10MiB", "--report-above=20MiB"]);
    saved(bench, &mut tracer, "threshold").1.mib("end_footprint", 63.7..=66.0);
    service.finish();
    assert!(!tracer.finish().stderr.contains("saved"));
}

fn a_report_shows_what_is_held_now_and_not_the_peak(bench: &Bench) {
    let script = format!("echo ready; read go; {} 200; exec {}", bench.build("hold"), bench.build("service"));
    let mut shell = ready(bench, &["sh", "-c", &script]);
    let mut tracer = attach(bench, shell.pid(), &[]);
    shell.say("\n");
    shell.hear("ready");
    tracer.signal(Signal::SIGUSR1);
    let (_, run) = saved(bench, &mut tracer, "request");
    run.mib("peak_anon", 199.0..=202.0).mib("end_anon", 63.7..=65.0);
    assert!(run.stdout.contains("at this moment") && !bench.read("stacks").contains("hold"), "{}", run.stdout);
}

fn a_threshold_catches_a_short_spike(bench: &Bench) {
    let flags = ["--report-above=30MiB", "--report-above=1GiB", "--report-dir=new/folder"];
    let mut tracer =
        Started::new(&mut bench.runner(&flags, &["sh", "-c", &format!("{} 40; cat", bench.build("hold"))]));
    let (stem, run) = saved(bench, &mut tracer, "threshold");
    // One event has up to 64 faults.
    run.mib("end_footprint", 30.0..=30.3);
    assert!(stem.starts_with("new/folder/") && run.quality("peak_anon") == "incomplete");
    Flame::parse(&bench.read("stacks")).mib(&["main", "hold"], 29.0..=30.3);
    assert!(!tracer.finish().stderr.contains("saved"));
}

fn every_threshold_of_a_quick_rise_saves_its_own_moment(bench: &Bench) {
    let thresholds = [4, 8, 12, 16, 20, 24, 28, 32];
    let flags = thresholds.map(|mebibytes| format!("--report-above={mebibytes}MiB"));
    let run = bench.run(&flags.each_ref().map(String::as_str), &[&bench.build("hold"), "40"]);
    let footprint = |line| {
        let report: serde_json::Value = serde_json::from_str(&bench.read(&(stem(line) + ".json"))).unwrap();
        report["metrics"]["end_footprint"]["value"].as_u64().unwrap() / MIB
    };
    let mut footprints =
        Vec::from_iter(run.stderr.lines().filter(|line| line.contains("tracer: saved")).map(footprint));
    footprints.sort_unstable();
    assert_eq!(footprints, thresholds);
}

fn reports_belong_to_the_caller_of_sudo(bench: &Bench) {
    let service = service(bench);
    let mut command = bench.tracer(&["attach", "--pid", &service.pid().to_string(), "--report-dir=mine"]);
    let mut tracer = Started::new(command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string()))));
    tracer.hear_on_stderr("attached");
    tracer.signal(Signal::SIGUSR1);
    let (stem, _) = saved(bench, &mut tracer, "request");
    for name in ["mine".to_owned(), stem + ".html"] {
        assert_eq!(bench.path(&name).metadata().unwrap().uid(), NOBODY);
    }
    std::os::unix::fs::chown(bench.path("mine"), Some(0), Some(0)).unwrap();
    tracer.signal(Signal::SIGUSR1);
    tracer.hear_on_stderr("cannot save reports in mine");
    service.finish();
    assert_eq!(tracer.finish().status, 0);
}

/// A shell in a memory cgroup of its own, which another tracer makes and removes, and the shell's pid.
fn limited_shell(bench: &Bench, script: &str) -> (Started, String) {
    let script = format!("echo $$; read go; {script}");
    let mut shell =
        Started::new(&mut bench.tracer(&["run", "--no-heap", "--memory-limit=48MiB", "--", "sh", "-c", &script]));
    let pid = shell.hear("");
    (shell, pid)
}

#[track_caller]
fn assert_shows_the_victim(bench: &Bench, run: &Run) {
    assert!(run.warns("OOM killer ended hold"), "{}", run.stdout);
    Flame::parse(&bench.read("stacks")).mib(&["main", "hold"], 38.0..=48.0);
}

fn an_oom_kill_of_a_child_saves_a_report_and_the_trace_goes_on(bench: &Bench) {
    let (mut shell, pid) = limited_shell(bench, &format!("{} 100; read more; exit 7", bench.build("hold")));
    let mut tracer = attach(bench, pid, &["--no-heap"]);
    shell.say("\n");
    let (_, run) = saved(bench, &mut tracer, "oom_kill");
    assert_shows_the_victim(bench, &run);
    assert!(run.report["exit"]["signal"].is_null());
    assert!(!shell.finish().stderr.contains("saved"), "run saves nothing unasked");
    assert!(tracer.finish().stderr.contains("exited with status 7"));
}

fn an_oom_kill_of_the_target_saves_a_report(bench: &Bench) {
    let (shell, pid) = limited_shell(bench, &format!("exec {} 100", bench.build("hold")));
    let mut tracer = attach(bench, pid, &["--no-heap"]);
    assert_eq!(shell.finish().status, 137);
    let (_, run) = saved(bench, &mut tracer, "oom_kill");
    assert_shows_the_victim(bench, &run);
    assert_eq!((&run.report["exit"]["signal"], tracer.finish().status), (&9.into(), 0));
}
