//! Jobs whose figures could be wrong, or could mislead, with nothing to show it.

use crate::page::data_of;
use crate::resident::SWAP;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] a_file_is_its_inode_and_not_its_name, only_the_growth_of_an_older_file_counts,
            a_failed_jobs_limit_says_so, a_new_name_is_in_the_row, a_daemons_client_gets_a_hint, addresses_can_be_fixed,
            code_between_holes_is_known;
        [Need::AnyBackend, SWAP] shared_memory_on_swap_stays_or_is_labelled;
        [Need::Root] pinned_pages_are_not_the_next_calls, a_gate_on_a_small_heap_says_what_it_misses,
            ever_new_files_come_to_share_a_name, the_vdso_is_no_jit, the_vdso_is_no_jit_in_an_attach;
        [Need::Root, Need::Installed("unshare")] another_namespaces_proc_is_not_read;
        [ATTACH_ALLOWED] stops_keep_to_max_overhead;
    ]
}

/// With the kernel's charges where it has them, and without.
fn both_ways(bench: &Bench, command: &[&str]) -> [Run; 2] {
    ["", "charges"]
        .map(|without| bench.report(Started::new(bench.runner(&[], command).env("TRACER_WITHOUT", without)), 0))
}

fn a_file_is_its_inode_and_not_its_name(bench: &Bench) {
    for run in both_ways(bench, &[&bench.build("pitfalls"), "namesakes"]) {
        run.mib("peak_footprint", 107.7..=109.0);
    }
    for without in ["", "charges"] {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut moved = bench.runner(&[], &[&bench.build("pitfalls"), "moved", folder.path().to_str().unwrap()]);
        let run = bench.report(Started::new(moved.env("TRACER_WITHOUT", without)), 0);
        let files = &run.mib("peak_footprint", 35.7..=37.0).report["shared_files"];
        assert!(files[0]["bytes"] == 32 * MIB && files[1].is_null(), "{files}");
    }
}

fn only_the_growth_of_an_older_file_counts(bench: &Bench) {
    let older = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_temp_path();
    std::fs::write(&older, vec![1; 64 << 20]).unwrap();
    for run in both_ways(bench, &["sh", "-c", r#"echo >> "$0""#, older.to_str().unwrap()]) {
        run.mib("peak_footprint", 0.0..=2.0);
    }
}

fn shared_memory_on_swap_stays_or_is_labelled(bench: &Bench) {
    if bench.is_ebpf() && has_charges() {
        let spilled = bench.run(&[], &[&bench.build("pitfalls"), "spilled"]);
        assert!(spilled.value("peak_footprint") >= 48 * MIB || spilled.quality("peak_footprint") == "incomplete");
    }
    for run in both_ways(bench, &[&bench.build("pitfalls"), "swapped"]) {
        let least = if bench.is_ebpf() { 47.7 } else { 31.7 };
        assert_ne!(run.mib("peak_footprint", least..=49.0).quality("peak_footprint"), "exact");
    }
}

fn pinned_pages_are_not_the_next_calls(bench: &Bench) {
    let program = bench.build("pitfalls");
    bench.data(12);
    let (flame, _) = bench.flame("peak_anon", &[], &[&program, "direct", "data"]);
    flame.mib(&["first_buffer"], 7.9..=8.0).mib(&["second_buffer"], 3.9..=4.0).mib(&["bystander"], 0.0..=0.0);
    let (flame, run) = bench.flame("peak_anon", &[], &[&program, "unfollowed"]);
    flame.mib(&["bystander"], 0.0..=0.0);
    run.mib("peak_anon", 3.9..=4.5);
}

fn code_between_holes_is_known(bench: &Bench) {
    let places =
        "-Wl,-zseparate-code,-zmax-page-size=0x200000,--section-start=middle=0xe00000,--section-start=last=0x1000000";
    let (flame, run) = bench.flame("peak_anon", &[], &[&bench.build_with("scattered.c", &["-no-pie", places])]);
    flame.mib(&["main", "in_middle"], 7.9..=8.1).mib(&["main", "in_last"], 3.9..=4.1);
    assert!(!bench.is_ebpf() || run.quality("peak_virtual") == "exact", "{}", run.report["metrics"]["peak_virtual"]);
}

fn the_vdso_is_no_jit_in_an_attach(bench: &Bench) {
    let mut target = Started::new(bench.command(bench.path(&bench.build("pitfalls"))).arg("later clocks"));
    target.hear("ready");
    let flags = ["attach", "--no-heap", "--folded", "stacks", "--pid", &target.pid().to_string()];
    let mut tracer = Started::new(&mut bench.tracer(&flags));
    tracer.hear_on_stderr("attached");
    target.say("\n");
    assert_eq!((target.finish().status, tracer.finish().status), (0, 0));
    assert_in_vdso(&bench.read("stacks"));
}

#[track_caller]
fn assert_in_vdso(stacks: &str) {
    assert!(stacks.contains(";[vdso]+0x") && !stacks.contains("[generated code]"), "{stacks}");
}

fn the_vdso_is_no_jit(bench: &Bench) {
    let command = [&*bench.build("pitfalls"), "clocks"];
    bench.run(&["--no-heap", "--folded", "stacks"], &command);
    assert_in_vdso(&bench.read("stacks"));
    bench.write("budget.toml", "[[function]]\nname = \"absent\"\noptional = true\npeak_anon = \"1MiB\"\n");
    let gate = bench.call(&[&["gate", "--budget", "budget.toml", "--"], &command[..]].concat());
    assert_eq!(gate.status, 0, "{}", gate.stderr);
}

fn a_gate_on_a_small_heap_says_what_it_misses(bench: &Bench) {
    let says_so = |limits: &[&str], command: &[&str]| {
        let run = bench.call(&[&["gate", "--verdict", "verdict.json"], limits, &["--"], command].concat());
        assert_eq!(run.status, 0, "{}", run.stderr);
        bench.read("verdict.json").contains("Put a limit on peak_footprint")
    };
    let (pitfalls, hold, heap) = (bench.build("pitfalls"), bench.build("hold"), "--max=peak_heap=50MiB");
    assert!(says_so(&[heap], &[&pitfalls, "namesakes"]));
    assert!(
        !says_so(&[heap, "--max=peak_footprint=1GiB"], &[&pitfalls, "namesakes"]) && !says_so(&[heap], &[&hold, "40"])
    );
}

fn a_failed_jobs_limit_says_so(bench: &Bench) {
    const DOUBT: &str = "the job failed with status 1, and may not have reached its peak";
    let run = bench.report(Started::new(&mut bench.runner(&["--html", "page.html"], &["false"])), 1);
    assert!(data_of(&bench.read("page.html")).contains(&format!("but {DOUBT}")));
    assert!(run.report["metrics"]["suggested_limit"]["reason"] == DOUBT && run.stderr.contains("but the job failed"));
    assert!(!bench.run(&[], &["true"]).stderr.contains("failed"));
}

fn a_new_name_is_in_the_row(bench: &Bench) {
    let program = bench.build("pitfalls");
    bench.write("a_script_with_a_long_name.sh", format!("#!/bin/sh\n{program} rename\n{program} keep\n"));
    bench.tool("install", &["a_script_with_a_long_name.sh", "a_script_with_a_long_name"]);
    let run = bench.run(&[], &["./a_script_with_a_long_name"]);
    let renamed = Vec::from_iter(run.processes().iter().filter(|row| !row["renamed_to"].is_null()));
    let [row] = renamed[..] else { panic!("{renamed:?}") };
    assert_eq!((&row["renamed_to"], &row["label"]), (&"worker-3".into(), &"pitfalls rename [worker-3]".into()));
}

fn a_daemons_client_gets_a_hint(bench: &Bench) {
    for name in ["docker", "gradlew"] {
        bench.tool("cp", &[&bench.build("pitfalls"), name]);
    }
    let hints = |command: &[&str], text| bench.run(&[], command).warns(text);
    assert!(
        hints(&["./docker", "run", "image"], "tracer attach --container")
            && hints(&["./gradlew", "test"], "attach --pid")
    );
    assert!(!hints(&["./docker", "images"], "daemon") && !hints(&["./gradlew", "--no-daemon"], "daemon"));
}

fn addresses_can_be_fixed(bench: &Bench) {
    let stack = |flags: &[&str]| bench.run(flags, &["grep", "stack", "/proc/self/maps"]);
    let [first, second, random] = [&["--fixed-addresses"][..], &["--fixed-addresses"], &[]].map(stack);
    assert!(first.stdout == second.stdout && first.stdout != random.stdout, "{}", first.stdout);
    assert_eq!([first, random].map(|run| run.report["settings"]["fixed_addresses"].clone()), [true, false]);
    let gate = |flags: &[&str]| {
        let start = ["gate", "--baseline", "baseline.toml"];
        bench.call(&[&start, flags, &["--", "grep", "stack", "/proc/self/maps"]].concat()).stdout
    };
    let written = gate(&["--update-baseline", "--fixed-addresses"]);
    assert!(written.contains("[stack]") && gate(&[]) == written, "the baseline's setting was not taken");
}

fn ever_new_files_come_to_share_a_name(bench: &Bench) {
    let run = bench.run(&[ROOMY_BUFFER, "--no-heap", "--no-stacks"], &[&bench.build("pitfalls"), "files"]);
    run.mib("peak_footprint", 8.9..=10.0);
    let largest = &run.report["shared_files"][0];
    assert_eq!((&largest["path"], &largest["bytes"]), (&"/memfd:*".into(), &(8 * MIB).into()));
}

fn another_namespaces_proc_is_not_read(bench: &Bench) {
    let inside = |words: &[&str]| Started::new(bench.command("unshare").args(["-pf", "./tracer"]).args(words));
    let hold = bench.build("hold");
    let run = bench.report(inside(&["run", "--json", "report.json", "--", &hold, "20"]), 0);
    assert!(run.mib("peak_footprint", 19.7..=21.0).quality("peak_heap") == "unavailable" && !run.warns("bypasses"));
    assert!(run.stderr.contains("--mount-proc"), "{}", run.stderr);
    for words in
        [&["run", "--backend", "ptrace", "--", "true"][..], &["attach", "--pid", "1"], &["inspect", "--pid", "1"]]
    {
        let run = inside(words).finish();
        assert!(run.status == 125 && run.stderr.contains("--mount-proc"), "{}", run.stderr);
    }
}

fn stops_keep_to_max_overhead(bench: &Bench) {
    let mut target = Started::new(bench.command(bench.path(&bench.build("pitfalls"))).arg("calls"));
    target.hear("ready");
    let flags =
        ["attach", "--backend=ptrace", "--max-overhead=5%", "--json=report.json", "--pid", &target.pid().to_string()];
    let mut tracer = Started::new(&mut bench.tracer(&flags));
    tracer.hear_on_stderr("attached to");
    target.say("\n");
    target.hear("free");
    tracer.signal(nix::sys::signal::Signal::SIGINT);
    let run = bench.report(tracer, 0);
    assert!(run.quality("peak_footprint") == "incomplete" && run.stderr.contains("--max-overhead"), "{}", run.stderr);
}
