//! Process trees: each page once, and no descendant missed.

use serde_json::Value;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::AnyBackend] the_peak_is_of_one_moment, a_big_parents_child_is_small, the_page_cache_does_not_count,
            a_daemon_is_followed_named_and_left_running, an_unmapped_memory_file_is_counted_and_named;
        [Need::AnyBackend, Need::Installed("gcc")] a_build_is_ranked_by_source_file;
        [Need::Root, CHARGES] shared_pages_count_once_exactly, an_outside_reader_changes_nothing;
        [Need::Root, Need::Installed(JEMALLOC)] a_parents_probes_do_not_break_its_childs_exceptions;
        [Need::Root] without_charges_the_footprint_is_labelled,
            every_child_has_its_own_exact_heap, a_forks_heap_starts_empty, a_leader_may_exit_and_another_thread_exec,
            sanitizers_and_debuggers_keep_working, without_holding_the_heap_is_incomplete, a_reused_pid_gets_a_new_row;
    ]
}

fn value(process: &Value, metric: &str) -> u64 {
    process["metrics"][metric]["value"].as_u64().unwrap()
}

fn runs_of<'a>(run: &'a Run, program: &str) -> Vec<&'a Value> {
    run.processes()
        .iter()
        .filter(|process| process["command"][0] == program && process["started_by"] == "exec")
        .collect()
}

fn the_peak_is_of_one_moment(bench: &Bench) {
    let run = bench.case("family", &["together"]);
    run.mib("peak_footprint", 119.0..=123.0);
    let shares: Vec<u64> =
        run.processes().iter().map(|process| process["share_at_peak_bytes"].as_u64().unwrap()).collect();
    assert_eq!(shares.iter().sum::<u64>(), run.value("peak_footprint"));
    shares[1..].iter().for_each(|&share| assert_mib("a child's share", share, 39.0..=41.0));
    bench.case("family", &["in-turn"]).mib("peak_footprint", 39.5..=42.0);
}

/// With heap probes, a link that any tracer closes during a fork can copy a page of the child's code unseen.
fn shared_pages_count_once_exactly(bench: &Bench) {
    let probed = bench.case("family", &["copied"]);
    let measured = &probed.mib("peak_footprint", 80.0..=82.0).report["metrics"]["peak_footprint"];
    assert!(measured["quality"] == "exact" || measured["error_bound"].as_u64().unwrap() < MIB, "{measured}");
    let run = bench.run(&["--no-heap"], &["./family", "copied"]);
    run.mib("peak_footprint", 80.0..=82.0).mib("peak_anon", 240.0..=242.0).mib("suggested_limit", 83.0..=100.0);
    assert_eq!(run.quality("peak_footprint"), "exact");
    assert_mib("a child's share", run.processes()[1]["share_at_peak_bytes"].as_u64().unwrap(), 8.0..=8.5);
    bench.case("family", &["shared"]).mib("peak_footprint", 40.0..=42.0).mib("peak_shmem", 160.0..=160.0);
}

fn without_charges(bench: &Bench, command: &[&str]) -> Run {
    bench.report(Started::new(bench.runner(&[], command).env("TRACER_WITHOUT", "charges")), 0)
}

fn without_charges_the_footprint_is_labelled(bench: &Bench) {
    let family = bench.build("family");
    for (how, range) in [("together", 119.0..=123.0), ("shared", 39.5..=43.0)] {
        assert_eq!(
            without_charges(bench, &[&family, how]).mib("peak_footprint", range).quality("peak_footprint"),
            "approximate"
        );
    }
    // Only a sample shows copies, so they are kept until one has shown them all.
    let mut command = bench.runner(&["--report-above", "78MiB"], &[&family, "copied-until-eof"]);
    let mut tracer = Started::new(command.env("TRACER_WITHOUT", "charges"));
    tracer.hear_on_stderr("saved");
    assert_eq!(bench.report(tracer, 0).mib("peak_footprint", 78.0..=84.0).quality("peak_footprint"), "approximate");
    let run = without_charges(bench, &[&bench.build("write_file"), "-"]);
    assert_eq!(run.mib("peak_footprint", 48.5..=50.0).quality("peak_footprint"), "approximate");
}

fn an_outside_reader_changes_nothing(bench: &Bench) {
    let mut tracer = Started::new(
        &mut bench.runner(&["--no-heap"], &["sh", "-c", &format!("echo $$; exec {} in-turn", bench.build("family"))]),
    );
    let parent = tracer.hear("");
    // Whoever reads /proc can be the one who drops the last reference to an address space, and so tears it down.
    while let Ok(children) = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")) {
        children.split_whitespace().for_each(|child| _ = std::fs::read(format!("/proc/{child}/smaps_rollup")));
    }
    let run = bench.report(tracer, 0);
    run.mib("peak_footprint", 40.0..=83.0);
    assert_eq!(run.quality("peak_footprint"), "exact", "{}", run.report["metrics"]["peak_footprint"]);
}

/// The kernel asks every link on a function whether it wants the return, also those of other processes.
fn a_parents_probes_do_not_break_its_childs_exceptions(bench: &Bench) {
    let script = format!("{}; echo over", bench.build_with("operators.cpp", &[]));
    assert_eq!(
        bench.run(&[], &["env", &format!("LD_PRELOAD={JEMALLOC}"), "sh", "-c", &script]).stdout,
        "caught\nover\n"
    );
}

fn a_big_parents_child_is_small(bench: &Bench) {
    let run = bench.case("big_parent", &[]);
    run.mib("peak_footprint", 255.5..=259.0);
    let kinds: Vec<_> = run.processes().iter().map(|process| process["started_by"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["exec", "fork", "exec", "vfork", "exec"]);
    runs_of(&run, "true").iter().for_each(|child| assert_mib("a child's peak", value(child, "peak_rss"), 0.01..=4.0));
}

fn the_page_cache_does_not_count(bench: &Bench) {
    bench.case("write_file", &["written"]).mib("peak_footprint", 0.7..=2.0);
}

fn an_unmapped_memory_file_is_counted_and_named(bench: &Bench) {
    let run = bench.case("write_file", &["-"]);
    run.mib("peak_footprint", 48.5..=50.0);
    let file = &run.report["shared_files"][0];
    assert_eq!((&file["path"], &file["writer_id"]), (&"/memfd:scratch".into(), &0.into()));
    assert_eq!(file["bytes"], 48 * MIB);
}

fn a_daemon_is_followed_named_and_left_running(bench: &Bench) {
    let mut tracer = Started::new(&mut bench.runner(&[], &[&bench.build("daemon")]));
    tracer.hear_on_stderr("Still running when the command ended");
    let run = bench.report(tracer, 0);
    run.mib("peak_footprint", 39.5..=42.0);
    assert!(run.stdout == "survived\n" && run.processes()[2]["end_ns"].is_null());
}

fn a_build_is_ranked_by_source_file(bench: &Bench) {
    bench.write("small.c", "int small;");
    bench.write("large.c", format!("int large[] = {{{}}};", "1,".repeat(300_000)));
    let run = bench.run(&[], &["gcc", "-S", "small.c", "large.c"]);
    let place = |label| run.stderr.find(label).unwrap_or_else(|| panic!("{label} is missing: {}", run.stderr));
    assert!(place("cc1 large.c\n") < place("cc1 small.c\n"));
    let small = run.processes().iter().find(|process| process["label"] == "cc1 small.c").unwrap();
    assert!(small["share_at_peak_bytes"].is_null() && value(small, "wall_time") < run.value("wall_time"));
}

fn every_child_has_its_own_exact_heap(bench: &Bench) {
    let program = bench.build("heap_calls");
    let run = bench.run(&[], &["sh", "-c", &format!("for n in $(seq 30); do {program} & {program}; done; wait")]);
    let unfreed: Vec<_> = runs_of(&run, &program).iter().map(|child| value(child, "heap_unfreed")).collect();
    assert_eq!((unfreed, run.quality("heap_unfreed")), (vec![700; 60], "exact"));
}

fn a_forks_heap_starts_empty(bench: &Bench) {
    let run = bench.case("fork_heap", &[]);
    run.exactly("peak_heap", 5300).exactly("heap_unfreed", 5300);
    assert_eq!(value(&run.processes()[1], "peak_heap"), 300);
}

fn a_leader_may_exit_and_another_thread_exec(bench: &Bench) {
    let run = bench.case("leaderless", &[&bench.build("heap_calls")]);
    run.mib("peak_anon", 39.7..=42.0);
    assert_eq!(value(runs_of(&run, "./heap_calls")[0], "heap_allocated"), 51_100);
    // Any other tracer that closes a link, as the tests beside this one do, takes the first program's probes away.
    assert_eq!(run.processes()[0]["metrics"]["peak_heap"]["quality"], "incomplete");
}

fn sanitizers_and_debuggers_keep_working(bench: &Bench) {
    let sanitized = bench.build_with("intervals.c", &["-fsanitize=address"]);
    let run = bench
        .run(&[], &["sh", "-c", &format!("{sanitized} && {} && {} 1", bench.build("debugger"), bench.build("hold"))]);
    let quality = |program| &runs_of(&run, program)[0]["metrics"]["peak_heap"]["quality"];
    assert_eq!([quality(&sanitized), quality("./hold")], ["unavailable", "exact"]);
    assert_eq!(run.quality("peak_heap"), "incomplete");
}

fn without_holding_the_heap_is_incomplete(bench: &Bench) {
    let run = bench.run(&["--no-hold"], &["grep", "TracerPid", "/proc/self/status"]);
    assert_eq!((run.stdout.as_str(), run.quality("peak_heap")), ("TracerPid:\t0\n", "incomplete"));
}

fn a_reused_pid_gets_a_new_row(bench: &Bench) {
    // No other process has that pid in the test's own namespace.
    let job = [&bench.build("same_pid"), &bench.build("hold"), "30", "2"];
    let inside = ["--pid", "--fork", "--mount-proc", "./tracer", "run", "--json", "report.json", "--"];
    let run = bench.report(Started::new(bench.command("unshare").args(inside).args(job)), 0);
    let rows: Vec<_> =
        runs_of(&run, "./hold").iter().map(|row| (row["pid"].as_u64().unwrap(), value(row, "peak_heap"))).collect();
    assert_eq!(rows, [(30000, 30 * MIB), (30000, 2 * MIB)]);
}
