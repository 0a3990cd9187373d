//! What is particular to the ptrace backend. tracer runs here without privileges, whoever runs the tests.

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] ptrace_is_chosen_and_its_figures_are_labelled, ebpf_is_not_replaced_when_it_was_asked_for,
            every_kind_of_release_is_preceded_by_a_reading, shared_pages_count_once, unmapped_shared_memory_is_found,
            shared_memory_out_of_sight_fails_a_gate, neighbouring_mappings_keep_their_own_stacks,
            a_leader_may_exit_and_another_thread_exec, sanitizers_and_debuggers_are_let_go,
            a_refused_ptrace_leaves_polling, no_hold_leaves_the_command_untraced, seccomp_warns_of_survivors;
        [Need::Root] a_setuid_program_keeps_its_rights;
        [ATTACH_ALLOWED] attach_counts_earlier_memory_and_lets_go, attach_counts_shared_pages_once;
    ]
}

/// Each test of a figure runs with both ways to stop.
const MODES: [&[&str]; 2] = [&[], &["--seccomp"]];

fn trace(bench: &Bench, flags: &[&str], command: &[&str]) -> Run {
    bench.report(Started::unprivileged(&mut bench.runner(flags, command)), 0)
}

fn ptrace_is_chosen_and_its_figures_are_labelled(bench: &Bench) {
    let run = trace(bench, &[], &[&bench.build("hold"), "20"]);
    assert_eq!((&run.report["backend"], &run.report["settings"]["heap"]), (&"ptrace".into(), &false.into()));
    let qualities = ["peak_footprint", "peak_anon", "peak_virtual", "peak_heap"].map(|metric| run.quality(metric));
    assert_eq!(qualities, ["approximate", "approximate", "exact", "unavailable"]);
    assert_eq!(run.stderr.matches("sudo").count(), 1, "{}", run.stderr);
    run.mib("peak_footprint", 19.7..=21.0).mib("suggested_limit", 21.0..=40.0);
    assert!(run.value("cpu_time") > 0);
}

fn ebpf_is_not_replaced_when_it_was_asked_for(bench: &Bench) {
    let run = Started::unprivileged(&mut bench.runner(&["--backend", "ebpf"], &["echo", "ran"])).finish();
    assert_eq!((run.status, run.stdout.as_str()), (125, ""));
    assert!(run.stderr.contains("eBPF needs root"), "{}", run.stderr);
    let run = Started::unprivileged(&mut bench.runner(&["--backend", "ebpf", "--seccomp"], &["true"])).finish();
    assert!(run.status == 125 && run.stderr.contains("--seccomp is for the ptrace backend"), "{}", run.stderr);
}

fn every_kind_of_release_is_preceded_by_a_reading(bench: &Bench) {
    let program = bench.build("releases");
    for flags in MODES {
        for how in ["brk", "mremap", "madvise", "fixed", "pieces", "exec", "exit", "kill"] {
            let tracer = Started::unprivileged(&mut bench.runner(flags, &[&program, how]));
            let run = bench.report(tracer, if how == "kill" { 137 } else { 0 });
            assert_mib(&format!("{how} {flags:?}"), run.value("peak_anon"), 31.5..=33.0);
            assert_eq!(run.quality("peak_anon"), "approximate");
        }
    }
}

fn shared_pages_count_once(bench: &Bench) {
    let family = bench.build("family");
    for flags in MODES {
        for (how, range) in [("copied", 78.0..=83.0), ("shared", 39.5..=42.0)] {
            let run = trace(bench, flags, &[&family, how]);
            assert_eq!(run.mib("peak_footprint", range).quality("peak_footprint"), "approximate");
        }
    }
}

fn unmapped_shared_memory_is_found(bench: &Bench) {
    let (program, folder) = (bench.build("memory_file"), tempfile::tempdir_in("/dev/shm").unwrap());
    let path = folder.path().to_str().unwrap();
    bench.tool("chmod", &["a+rwx", path]);
    for flags in MODES {
        for how in ["memfd", "segment", "unlinked", "truncated"] {
            let run = trace(bench, flags, &[&program, how, path]);
            assert_mib(&format!("{how} {flags:?}"), run.value("peak_footprint"), 47.7..=49.0);
            assert_eq!(run.report["shared_files"][0]["bytes"], 32 * MIB);
        }
    }
}

fn shared_memory_out_of_sight_fails_a_gate(bench: &Bench) {
    let program = bench.build("left_behind");
    assert_eq!(
        trace(bench, &[], &[&program]).mib("peak_footprint", 60.0..=65.0).quality("peak_footprint"),
        "incomplete"
    );
    let gate = Started::unprivileged(&mut bench.tracer(&["gate", "--max", "peak_footprint=100MiB", "--", &program]));
    assert_eq!(gate.finish().status, 4);
}

fn neighbouring_mappings_keep_their_own_stacks(bench: &Bench) {
    let program = bench.build("neighbours");
    for without in ["", "pagemap-scan"] {
        let mut tracer = bench.runner(&["--folded", "stacks"], &[&program]);
        let run = bench.report(Started::unprivileged(tracer.env("TRACER_WITHOUT", without)), 0);
        let flame = Flame::parse(&bench.read("stacks"));
        assert_eq!(flame.under(&[]), run.value("peak_anon"));
        flame.mib(&["_start", "main", "dense"], 23.7..=24.0).mib(&["main", "striped"], 7.7..=8.0);
        flame.mib(&["gone"], 0.0..=0.0).mib(&["[unattributed]"], 0.0..=0.3);
    }
}

fn a_leader_may_exit_and_another_thread_exec(bench: &Bench) {
    let command = [bench.build("leaderless"), bench.build("heap_calls")];
    for flags in MODES {
        let run = trace(bench, flags, &[&command[0], &command[1]]);
        assert_eq!(run.mib("peak_anon", 39.7..=42.0).quality("peak_anon"), "approximate");
        let [first, _child, second] = run.processes() else { panic!("{:?}", run.processes()) };
        assert_eq!((&second["pid"], &second["command"][0]), (&first["pid"], &"./heap_calls".into()));
    }
}

fn sanitizers_and_debuggers_are_let_go(bench: &Bench) {
    let (sanitized, debugger) = (bench.build_with("intervals.c", &["-fsanitize=address"]), bench.build("debugger"));
    let run = trace(bench, &[], &["sh", "-c", &format!("{sanitized} && {debugger} && {} 1", bench.build("hold"))]);
    assert!(run.stderr.contains("leak check fails under ptrace") && run.stderr.contains("needs ptrace for itself"));
    let last = run.processes().last().unwrap();
    assert_eq!(last["metrics"]["peak_anon"]["quality"], "approximate");
    assert_eq!(run.quality("peak_footprint"), "incomplete");
}

fn a_refused_ptrace_leaves_polling(bench: &Bench) {
    let (sandbox, mut service) = (bench.build("refuse_ptrace"), ready_service(bench));
    let pid = service.pid().to_string();
    let mut command = bench.command(bench.path(&sandbox));
    let mut tracer =
        Started::unprivileged(command.args(["./tracer", "attach", "--pid", &pid, "--json", "report.json"]));
    tracer.hear_on_stderr("ptrace was refused");
    tracer.hear_on_stderr("attached to");
    service.say("\n");
    service.hear("grown");
    tracer.signal(Signal::SIGINT);
    assert_eq!(bench.report(tracer, 0).mib("peak_anon", 95.5..=97.0).quality("peak_anon"), "incomplete");

    let mut command = bench.command(bench.path(&sandbox));
    let run = Started::unprivileged(command.args([
        "./tracer",
        "gate",
        "--seccomp",
        "--max",
        "peak_anon=1GiB",
        "--",
        "echo",
        "ran",
    ]));
    let run = run.finish();
    assert_eq!((run.status, run.stdout.as_str()), (4, "ran\n"), "{}", run.stderr);
}

fn no_hold_leaves_the_command_untraced(bench: &Bench) {
    let run = trace(bench, &["--no-hold"], &["grep", "TracerPid", "/proc/self/status"]);
    assert_eq!(run.stdout, "TracerPid:\t0\n");
    assert!(["incomplete", "unavailable"].contains(&run.quality("peak_anon")));
}

fn seccomp_warns_of_survivors(bench: &Bench) {
    let run = trace(bench, &["--seccomp"], &["sh", "-c", "grep Seccomp: /proc/self/status"]);
    assert!(run.stdout == "Seccomp:\t2\n" && !run.stderr.contains("outlive"));
    let mut tracer = Started::unprivileged(&mut bench.runner(&["--seccomp"], &[&bench.build("daemon")]));
    tracer.hear_on_stderr("processes that outlive the command keep the filter");
    bench.report(tracer, 0);
}

fn a_setuid_program_keeps_its_rights(bench: &Bench) {
    let program = bench.build("own_user");
    bench.tool("chown", &[&(NOBODY - 1).to_string(), &program]);
    bench.tool("chmod", &["u+s", &program]);
    for command in [&[program.as_str()][..], &["sh", "-c", "./own_user; true"]] {
        let run = trace(bench, &[], command);
        assert!(run.stdout == "another user\n" && run.stderr.contains("setuid"), "{}", run.stderr);
        assert!(["incomplete", "unavailable"].contains(&run.quality("peak_anon")));
    }
}

fn ready_service(bench: &Bench) -> Started {
    let mut service = Started::unprivileged(&mut bench.command(bench.path(&bench.build("service"))));
    service.hear("ready");
    service
}

fn attach(bench: &Bench, target: &Started, flags: &[&str]) -> Started {
    let pid = target.pid().to_string();
    let mut tracer = Started::unprivileged(
        &mut bench.tracer(&[&["attach", "--pid", &pid, "--json", "report.json"], flags].concat()),
    );
    tracer.hear_on_stderr("attached to");
    tracer
}

fn attach_counts_earlier_memory_and_lets_go(bench: &Bench) {
    let mut service = ready_service(bench);
    let tracer = attach(bench, &service, &["--folded", "stacks"]);
    service.say("\n");
    service.hear("grown");
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    assert_eq!(
        run.mib("peak_anon", 95.5..=97.0).mib("peak_virtual_anon", 96.0..=97.5).quality("peak_anon"),
        "approximate"
    );
    Flame::parse(&bench.read("stacks")).mib(&["main", "grow"], 31.5..=32.2).mib(&["[before attach]"], 63.5..=65.0);
    assert_eq!(service.finish().status, 0);
}

fn attach_counts_shared_pages_once(bench: &Bench) {
    let mut family = Started::unprivileged(&mut bench.command(bench.path(&bench.build("waiting_family"))));
    family.hear("ready");
    let run = bench.report(attach(bench, &family, &["--duration", "1ms"]), 0);
    run.mib("peak_footprint", 55.5..=58.0).mib("peak_anon", 119.5..=122.0);
    assert_eq!(family.finish().status, 0);
}
