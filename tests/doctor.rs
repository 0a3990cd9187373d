//! `tracer doctor`. `cargo xtask vm-test` makes the machine-wide settings that the tests named `with_…` need.

use std::process::Command;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] root_gets_what_the_kernel_has, features_are_tried_and_not_guessed, missing_btf_is_named,
            seccomp_filters_are_named, a_containers_limits_are_named;
        [ATTACH_ALLOWED] an_ordinary_user_is_told_of_sudo;
        [Need::Root, Need::Machine("kernel.yama.ptrace_scope at 1", || yama_scope() == 1)] with_yama_1_only_attach_polls;
        [Need::Root, Need::Machine("kernel.yama.ptrace_scope at 2", || yama_scope() == 2)] with_yama_2_only_root_has_ptrace;
        [Need::Root, Need::Machine("kernel.yama.ptrace_scope at 3", || yama_scope() == 3)] with_yama_3_nothing_is_held;
        [Need::Root, Need::Machine("a kernel in lockdown", is_locked_down)] with_lockdown_ebpf_is_refused;
    ]
}

fn is_locked_down() -> bool {
    std::fs::read_to_string("/sys/kernel/security/lockdown").is_ok_and(|modes| modes.contains("[confidentiality]"))
}

/// Checks the exit status, which features work, and that each of `advice` is given.
#[track_caller]
fn assert_findings(doctor: Started, status: i32, features: &[(&str, bool)], advice: &[&str]) {
    let Run { status: actual, stdout, stderr, .. } = doctor.finish();
    assert_eq!((actual, stderr.as_str()), (status, ""), "{stdout}");
    for &(feature, works) in features {
        let row = stdout.lines().find_map(|line| line.strip_prefix(&format!("  {feature}  "))).unwrap();
        assert_eq!(row.trim_start().starts_with("yes"), works, "{feature}: {stdout}");
    }
    for words in advice {
        assert!(stdout.contains(words), "{words}: {stdout}");
    }
}

/// Runs the doctor in new namespaces, after a command that changes them.
fn unshared(bench: &Bench, flags: &[&str], set_up: &str) -> Started {
    Started::new(bench.command("unshare").args(flags).args(["sh", "-c", &format!("{set_up} && ./tracer doctor")]))
}

fn root_gets_what_the_kernel_has(bench: &Bench) {
    let by_version = [
        (("exact counters", has_exact_counters()), "Linux 6.2"),
        (("exact sharing", has_charges()), "Linux 6.13"),
        (("multi links", has_multi_links()), "Linux 6.10"),
    ];
    let always = ["eBPF", "heap probes", "busy hosts", "ptrace of children", "ptrace of others", "memory cgroup"];
    let features = [&always.map(|feature| (feature, true))[..], &by_version.map(|(feature, _)| feature)].concat();
    let mut advice: Vec<_> = by_version.iter().filter(|((_, works), _)| !works).map(|&(_, fix)| fix).collect();
    advice.extend((!IS_X86).then_some("tagged pointers"));
    assert_findings(Started::new(&mut bench.tracer(&["doctor"])), 0, &features, &advice);
}

fn features_are_tried_and_not_guessed(bench: &Bench) {
    let doctor = Started::new(bench.tracer(&["doctor"]).env("TRACER_WITHOUT", "charges,multi-links"));
    assert_findings(
        doctor,
        0,
        &[("exact sharing", false), ("multi links", false), ("heap probes", true)],
        &["inferred"],
    );
}

fn an_ordinary_user_is_told_of_sudo(bench: &Bench) {
    let features = [("eBPF", false), ("heap probes", false), ("ptrace of children", true)];
    assert_findings(
        Started::unprivileged(&mut bench.tracer(&["doctor"])),
        1,
        &features,
        &["CAP_BPF", "sudo", "with ptrace"],
    );
}

fn missing_btf_is_named(bench: &Bench) {
    let doctor = unshared(bench, &["--mount"], "mount -t tmpfs none /sys/kernel/btf");
    assert_findings(doctor, 1, &[("eBPF", false)], &["CONFIG_DEBUG_INFO_BTF=y"]);
}

fn seccomp_filters_are_named(bench: &Bench) {
    let no_ptrace = bench.build("refuse_ptrace");
    bench.build_with("refuse_ptrace.c", &["-DREFUSED=SYS_bpf", "-o", "refuse_bpf"]);
    let under = |words: &[&str]| Started::new(bench.command("env").args(words).args(["./tracer", "doctor"]));
    let features = [("eBPF", true), ("heap probes", false), ("ptrace of children", false)];
    assert_findings(under(&[&no_ptrace]), 1, &features, &["refuses the ptrace call", "--no-heap"]);
    assert_findings(under(&[&no_ptrace, "./refuse_bpf"]), 3, &[], &["refuses the bpf call", "seccomp=unconfined"]);
}

fn a_containers_limits_are_named(bench: &Bench) {
    let read_only = "grep ' cgroup2\\? ' /proc/mounts | cut -d' ' -f2 | xargs -n1 mount -o remount,bind,ro";
    let doctor = unshared(bench, &["--pid", "--fork", "--mount-proc"], read_only);
    let features = [("heap probes", true), ("memory cgroup", false), ("all processes", false)];
    assert_findings(doctor, 0, &features, &["--pid=host", "read-only"]);
    assert_findings(unshared(bench, &["--map-root-user"], "true"), 1, &[("eBPF", false)], &["user namespace"]);
}

fn trace_hold(bench: &Bench, start: fn(&mut Command) -> Started) -> Run {
    let script = format!("echo ready; cat; exec {} 20", bench.build("hold"));
    let mut tracer = start(&mut bench.runner(&[], &["sh", "-c", &script]));
    tracer.hear("ready");
    bench.report(tracer, 0)
}

fn with_yama_1_only_attach_polls(bench: &Bench) {
    let features = [("ptrace of children", true), ("ptrace of others", false)];
    assert_findings(
        Started::unprivileged(&mut bench.tracer(&["doctor"])),
        1,
        &features,
        &["ptrace_scope is 1", "ptrace_scope=0"],
    );
    assert_eq!(
        trace_hold(bench, Started::unprivileged).mib("peak_anon", 19.7..=21.0).quality("peak_anon"),
        "approximate"
    );
    let mut target = Started::unprivileged(bench.command("sh").args(["-c", "echo ready; read line"]));
    target.hear("ready");
    let attach = ["attach", "--pid", &target.pid().to_string(), "--duration", "1ms", "--json", "report.json"];
    let run = bench.report(Started::unprivileged(&mut bench.tracer(&attach)), 0);
    assert!(run.quality("peak_anon") == "incomplete" && run.stderr.contains("ptrace_scope is 1"), "{}", run.stderr);
}

fn with_yama_2_only_root_has_ptrace(bench: &Bench) {
    let doctor = Started::unprivileged(&mut bench.tracer(&["doctor"]));
    assert_findings(doctor, 3, &[("ptrace of children", false)], &["ptrace_scope is 2"]);
    assert!(["incomplete", "unavailable"].contains(&trace_hold(bench, Started::unprivileged).quality("peak_anon")));
    trace_hold(bench, Started::new).exactly("peak_heap", 20 * MIB);
}

fn with_yama_3_nothing_is_held(bench: &Bench) {
    let features = [("eBPF", true), ("heap probes", false), ("ptrace of children", false)];
    assert_findings(Started::new(&mut bench.tracer(&["doctor"])), 1, &features, &["ptrace_scope is 3", "reboot"]);
    assert_eq!(trace_hold(bench, Started::new).mib("peak_anon", 19.7..=21.0).quality("peak_heap"), "incomplete");
}

fn with_lockdown_ebpf_is_refused(bench: &Bench) {
    let status = if yama_scope() == 3 { 3 } else { 1 };
    assert_findings(Started::new(&mut bench.tracer(&["doctor"])), status, &[("eBPF", false)], &["lockdown=integrity"]);
    assert_eq!(trace_hold(bench, Started::new).report["backend"], "ptrace");
}
