//! The footprint's stacks, and its parts that are in no anonymous page.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] copies_are_blamed_on_the_code_that_wrote, a_copy_replaces_an_original_that_is_gone,
            a_burst_of_copies_is_seen_without_charges, a_packet_ring_is_needed;
        [Need::AnyBackend] the_stacks_are_those_of_the_footprints_peak, a_block_stays_with_the_child_that_holds_it,
            copies_are_named_on_any_backend, shared_memory_has_stacks_and_what_is_left_is_named,
            a_locked_file_counts_once_while_it_is_locked, full_pipes_and_sockets_are_needed, inodes_on_tmpfs_are_needed,
            attach_finds_earlier_locks_and_buffers, a_lock_copies_shared_pages, a_waiting_splice_hangs_nothing,
            waiting_connections_are_needed, a_limit_has_room_for_descriptors, deleting_an_older_file_cancels_nothing;
        [Need::AnyBackend, ATTACH_ALLOWED] attach_counts_each_page_once_and_shared_memory_in_full;
        [Need::Root] buffers_fit_their_safe_limit;
        [] hidden_buffers_leave_no_safe_limit, a_process_that_hides_its_files_is_judged_by_signs;
    ]
}

const COPY: &str = "[copy on write]";

fn forks(bench: &Bench, flags: &[&str], case: &str) -> (Flame, Run) {
    bench.flame("peak_footprint", flags, &[&bench.build("forks"), case])
}

fn copies_are_blamed_on_the_code_that_wrote(bench: &Bench) {
    for flags in [&[][..], &["--no-heap"]] {
        let (flame, _) = forks(bench, flags, "copies");
        flame.mib(&["early"], 63.9..=64.1).mib(&["rewrite", COPY], 31.9..=32.1).mib(&["own"], 39.9..=40.2);
        flame.mib(&["[page tables]"], 0.5..=1.5).mib(&["[unattributed]"], 0.0..=0.3);
        assert_eq!(flame.under(&["[inherited]"]), 0);
    }
}

fn copies_are_named_on_any_backend(bench: &Bench) {
    forks(bench, &[], "copies").0.mib(&["early"], 63.5..=64.1).mib(&[COPY], 31.5..=33.0);
}

fn a_copy_replaces_an_original_that_is_gone(bench: &Bench) {
    let (flame, _) = forks(bench, &[], "saved");
    flame.mib(&["early"], 63.9..=64.1).mib(&["late"], 99.9..=100.1).mib(&[COPY], 0.0..=0.0);
}

fn a_burst_of_copies_is_seen_without_charges(bench: &Bench) {
    let mut tracer = bench.runner(&["--no-heap"], &[&bench.build("forks"), "burst"]);
    let run = bench.report(Started::new(tracer.env("TRACER_WITHOUT", "charges")), 0);
    // Twice the block, and 0.6 MiB of page tables and program data.
    assert_eq!(run.mib("peak_footprint", 128.2..=129.2).quality("peak_footprint"), "approximate");
}

fn the_stacks_are_those_of_the_footprints_peak(bench: &Bench) {
    let (flame, run) = forks(bench, &[], "moments");
    flame.mib(&["late"], 99.5..=100.1).mib(&["early"], 0.0..=2.0 * page_size() as f64 / MIB as f64);
    assert!(run.stderr.contains("late (forks.c") && !run.stderr.contains("early"), "{}", run.stderr);
    forks(bench, &[], "again").0.mib(&["again"], 63.5..=64.1);
    let judge = |limit| bench.call(&["gate", "--max-function", limit, "--", "./forks", "moments"]);
    assert_eq!([judge("late:peak_footprint=99MiB").status, judge("late:peak_footprint=101MiB").status], [1, 0]);
    let over = bench.call(&["gate", "--max", "peak_footprint=90MiB", "--", "./forks", "moments"]).stderr;
    assert!(over.contains("late (forks.c") && !over.contains("early"), "{over}");
}

fn a_block_stays_with_the_child_that_holds_it(bench: &Bench) {
    forks(bench, &[], "outlived").0.mib(&["early"], 63.5..=64.1).mib(&["late"], 99.5..=100.1);
}

fn shared_memory_has_stacks_and_what_is_left_is_named(bench: &Bench) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = folder.path().join("spill").display().to_string();
    let (flame, run) = bench.flame("peak_footprint", &[], &[&bench.build("spills"), &path]);
    let file = format!("[shared memory {path}]");
    flame.mib(&["fill_segment", "[shared memory /memfd:segment]"], 23.9..=24.1).mib(&[&file], 19.9..=20.1);
    if bench.is_ebpf() {
        flame.mib(&["spill", &file], 19.9..=20.1).mib(&["share", "[shared memory]"], 7.9..=8.1);
        run.mib("peak_footprint", 54.0..=55.0);
    }
    let left = run.report["left_behind"].as_array().unwrap();
    assert_eq!((left.len(), &left[0]["path"], &left[0]["bytes"]), (1, &path.as_str().into(), &(20 * MIB).into()));
    assert!(run.warns(&format!("deleted: {path} (20.0 MiB)")), "{}", run.stderr);
}

fn a_locked_file_counts_once_while_it_is_locked(bench: &Bench) {
    bench.data(6);
    let (flame, run) = bench.flame("peak_footprint", &[], &[&bench.build("pinned"), "locks"]);
    run.mib("peak_locked", 5.7..=6.0).mib("peak_footprint", 5.9..=7.0).mib("end_footprint", 3.9..=4.5);
    flame.mib(&["pin", &format!("[locked file {}]", bench.path("data").display())], 5.7..=6.0);
    bench.case("pinned", &["grown"]).mib("peak_locked", 5.7..=6.0);
}

fn full_pipes_and_sockets_are_needed(bench: &Bench) {
    let program = bench.build("pinned");
    for (kind, least, most) in [("pipes", 29.0, 30.1), ("sockets", 28.0, 30.0)] {
        let (flame, run) = bench.flame("peak_footprint", &["--no-heap"], &[&program, kind]);
        assert_eq!(run.mib("peak_kernel", least..=most).quality("peak_footprint"), "approximate");
        flame.mib(&["[kernel buffers]"], least..=most);
        assert!(run.value("suggested_limit") > 41 * MIB);
    }
    assert_eq!(bench.run(&[], &["sh", "-c", "head -c 20000000 /dev/zero | cat | wc -c"]).value("peak_kernel"), 0);
}

fn waiting_connections_are_needed(bench: &Bench) {
    let run = bench.case("pinned", &["backlog"]);
    if bench.is_ebpf() {
        run.mib("peak_kernel", 28.0..=30.0);
    } else {
        assert_eq!(run.quality("suggested_limit"), "incomplete");
    }
}

fn a_limit_has_room_for_descriptors(bench: &Bench) {
    assert_eq!(bench.case("pinned", &["idle"]).mib("suggested_limit", 17.0..=17.0).value("peak_kernel"), 0);
}

fn deleting_an_older_file_cancels_nothing(bench: &Bench) {
    let older = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_temp_path();
    std::fs::write(&older, vec![1; 12 << 20]).unwrap();
    let run = bench.case("pinned", &["replace", older.to_str().unwrap()]);
    assert_eq!(run.mib("peak_footprint", 39.7..=40.6).quality("peak_footprint"), "approximate");
}

fn inodes_on_tmpfs_are_needed(bench: &Bench) {
    // The count is the file system's, so the other backend's test must not delete its files meanwhile.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    bench.case("pinned", &["inodes", folder.path().to_str().unwrap()]).mib("peak_kernel", 3.5..=4.0);
}

fn a_packet_ring_is_needed(bench: &Bench) {
    let (flame, run) = bench.flame("peak_footprint", &[], &[&bench.build("pinned"), "ring"]);
    run.mib("peak_kernel", 32.0..=32.1);
    flame.mib(&["ring", "[kernel buffers]"], 32.0..=32.0);
    assert!(!run.stderr.contains("can reclaim"), "{}", run.stderr);
}

/// A short attach to a program that is waiting.
fn glance(bench: &Bench, program: &str, case: &str) -> Run {
    let mut target = Started::new(bench.command(bench.path(&bench.build(program))).arg(case));
    target.hear("ready");
    let flags = ["attach", "--pid", &target.pid().to_string(), "--duration", "1ms", "--json", "report.json"];
    bench.report(Started::new(&mut bench.tracer(&flags)), 0)
}

fn attach_counts_each_page_once_and_shared_memory_in_full(bench: &Bench) {
    glance(bench, "forks", "waiting").mib("peak_footprint", 64.0..=66.0);
    glance(bench, "pinned", "memfd").mib("peak_footprint", 20.0..=20.5);
}

fn attach_finds_earlier_locks_and_buffers(bench: &Bench) {
    bench.data(6);
    for (kind, metric, size) in [("file", "peak_locked", 6.0), ("pipes", "peak_kernel", 30.0)] {
        let run = glance(bench, "pinned", kind);
        if kind == "pipes" && !bench.is_ebpf() {
            // Their size was set before.
            assert_eq!(run.quality("suggested_limit"), "incomplete");
            continue;
        }
        run.mib(metric, size..=size + 0.1).mib("peak_footprint", size..=size + 1.0);
    }
}

fn a_lock_copies_shared_pages(bench: &Bench) {
    let (flame, run) = forks(bench, &[], "locked");
    run.mib("peak_footprint", 68.0..=69.0);
    flame.mib(&["lock", COPY], 3.9..=4.1);
}

fn a_waiting_splice_hangs_nothing(bench: &Bench) {
    assert_eq!(bench.case("pinned", &["splice"]).stdout, "ready\n");
}

fn buffers_fit_their_safe_limit(bench: &Bench) {
    let program = bench.build("pinned");
    for kind in ["pipes", "sockets"] {
        let limit = bench.run(&["--no-heap"], &[&program, kind]).value("suggested_limit").to_string();
        assert_eq!(bench.run(&["--no-heap", "--memory-limit", &limit], &[&program, kind]).stdout, "ready\n");
    }
}

fn hidden_buffers_leave_no_safe_limit(bench: &Bench) {
    let program = bench.build("pinned");
    for (kind, quality) in [("pipes", "incomplete"), ("sockets", "incomplete"), ("splice", "approximate")] {
        let run = bench.run(&["--backend", "ptrace", "--seccomp"], &[&program, kind]);
        assert_eq!(run.quality("suggested_limit"), quality, "{kind}");
    }
}

fn a_process_that_hides_its_files_is_judged_by_signs(bench: &Bench) {
    bench.data(6);
    let program = bench.build("pinned");
    let qualities = |flags, kind| {
        let run = bench.report(Started::unprivileged(bench.runner(flags, &[&program, kind]).env("HIDDEN", "1")), 0);
        ["peak_footprint", "suggested_limit"].map(|metric| run.quality(metric).to_owned())
    };
    for kind in ["pipes", "sockets", "memfd", "file"] {
        assert_eq!(qualities(&[], kind), ["incomplete"; 2], "{kind}");
    }
    assert_eq!(qualities(&[], "splice"), ["approximate"; 2]);
    assert_eq!(qualities(&["--seccomp"], "pipes"), ["approximate", "incomplete"]);
}
