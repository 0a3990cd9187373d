//! A service in a memory cgroup: the cgroup's own figures, its starts, and its deaths.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::live::saving::saved;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] older_memory_files_are_part_of_the_need, each_kill_has_its_own_post_mortem,
            a_cgroup_that_never_starts_has_no_safe_limit, files_that_others_delete_leave_the_footprint;
        [Need::Root, Need::Installed("python3")] a_start_that_is_found_during_its_exec_is_whole;
    ]
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// A file in memory that this cgroup has filled.
fn memory_file(bench: &Bench, cgroup: &Cgroup, mebibytes: u64) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let script = format!("head -c {mebibytes}M /dev/zero > {}", file.path().display());
    assert_eq!(cgroup.start(bench, &["sh", "-c", &script]).finish().status, 0);
    file
}

#[track_caller]
fn assert_cgroup(run: &Run, limit_mebibytes: u64, files_mebibytes: f64) {
    let cgroup = &run.report["cgroup"];
    let parts = cgroup["parts"].as_object().unwrap_or_else(|| panic!("{}", run.stderr));
    assert_eq!(parts.values().map(number).sum::<u64>(), number(&cgroup["usage_bytes"]));
    assert_eq!(number(&cgroup["limit_bytes"]), limit_mebibytes * MIB);
    assert!(number(&parts["footprint"]).abs_diff(run.value("end_footprint")) < MIB, "{cgroup}");
    assert_mib(
        "the older files",
        number(&parts["earlier_memory_files"]),
        files_mebibytes - 1.5..=files_mebibytes + 0.1,
    );
}

fn older_memory_files_are_part_of_the_need(bench: &Bench) {
    let (cgroup, program) = (Cgroup::with_memory(bench), bench.build("service"));
    cgroup.limit(120);
    let _file = memory_file(bench, &cgroup, 40);
    let mut service = cgroup.start(bench, &[&program]);
    service.hear("ready");
    let run = bench.report(cgroup.attach(bench, &["--duration=1ms"]), 0);
    assert_cgroup(&run, 120, 40.0);
    run.mib("peak_footprint", 63.7..=66.0).mib("suggested_limit", 118.0..=124.0);
    assert!(
        run.stderr.contains("of its cgroup's 120.0 MiB") && run.stderr.contains("With older files"),
        "{}",
        run.stderr
    );

    let mut tracer = cgroup.attach(bench, &[]);
    service.say("\n");
    assert_eq!(service.finish().status, 137);
    let (_, kill) = saved(bench, &mut tracer, "oom_kill");
    assert_cgroup(&kill, 120, 40.0);
    assert!(kill.warns("under a limit of 120.0 MiB") && kill.warns("in memory files from before"), "{}", kill.stdout);
    let grown = &kill.report["oom_kills"][0]["post_mortem"]["grown"];
    assert!(grown[0]["frames"][0].as_str().unwrap().starts_with("grow (") && !grown.to_string().contains("[anonymous"));
    let summary = bench.report(tracer, 0).stderr;
    assert!(summary.contains("was empty") && !summary.contains("still running"), "{summary}");
}

/// The cgroup is made anew for each start, as systemd makes it, and is not there at the attach.
fn each_kill_has_its_own_post_mortem(bench: &Bench) {
    let (cgroup, hold) = (Cgroup::with_memory(bench), bench.build("hold"));
    cgroup.remove();
    let mut tracer = cgroup.attach(bench, &["--follow", "--no-heap", "--max-oom-reports=2"]);
    let mut victims = Vec::new();
    for (index, limit) in [32, 40, 48].into_iter().enumerate() {
        cgroup.make();
        cgroup.limit(limit);
        let victim = cgroup.start(bench, &[&hold, "100"]);
        victims.push(victim.pid().as_raw());
        assert_eq!(victim.finish().status, 137);
        let line = tracer.hear_on_stderr("the OOM killer ended");
        assert!(line.contains(&format!("(pid {})", victims[index])) && line.contains("hold (hold.c:"), "{line}");
        assert!(line.contains(&format!("limit of {limit}.0 MiB")), "{line}");
        if index < 2 {
            let (_, run) = saved(bench, &mut tracer, "oom_kill");
            assert_eq!(run.report["oom_kills"].as_array().unwrap().len(), index + 1);
            assert!(run.warns(&format!("ended hold 100 (pid {})", victims[index])), "{}", run.stdout);
        } else {
            tracer.hear_on_stderr("--max-oom-reports is 2");
        }
        cgroup.remove();
    }
    let bystander = Cgroup { folder: cgroup.folder.with_extension("other"), name: String::new() };
    for (cgroup, mebibytes) in [(&bystander, "70"), (&cgroup, "8")] {
        cgroup.make();
        assert_eq!(cgroup.start(bench, &[&hold, mebibytes]).finish().status, 0);
    }
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    let starts = run.report["starts"].as_array().unwrap();
    assert_eq!(starts.len(), 4, "{}", run.stderr);
    for ((start, peak), pid) in starts.iter().zip([32.0, 40.0, 48.0]).zip(victims) {
        assert_mib("a start's peak", number(&start["peak_footprint_bytes"]), peak - 4.0..=peak + 0.5);
        assert!(start["pid"] == pid && start["oom_kills"] == 1 && start["exit"]["oom_killed"] == true, "{start}");
    }
    assert_mib("the last start's peak", number(&starts[3]["peak_footprint_bytes"]), 7.7..=9.0);
    assert!(run.report["oom_kills"].as_array().unwrap().iter().all(|kill| kill["post_mortem"]["held"][0].is_object()));
}

/// `exec` gives the process an empty address space first, and then takes long to free a large one.
fn a_start_that_is_found_during_its_exec_is_whole(bench: &Bench) {
    let (cgroup, service) = (Cgroup::with_memory(bench), bench.build("service"));
    let tracer = cgroup.attach(bench, &["--follow", "--no-heap"]);
    let script = "import os, sys; large = b'x' * (300 << 20); os.write(os.open(sys.argv[1], os.O_WRONLY), b'0'); \
                  os.execv(sys.argv[2], sys.argv[2:])";
    let mut python = bench.command("python3");
    python.args(["-c", script]).arg(cgroup.folder.join("inner/cgroup.procs")).args([&service, "argument"]);
    let mut started = Started::new(&mut python);
    started.hear("ready");
    assert_eq!(started.finish().status, 0);
    tracer.signal(Signal::SIGINT);
    let run = bench.report(tracer, 0);
    let row = run.processes().last().unwrap();
    assert_eq!(row["command"], serde_json::json!([service, "argument"]));
    assert_mib("its mappings", number(&row["metrics"]["peak_virtual_anon"]["value"]), 64.0..=128.0);
}

fn a_cgroup_that_never_starts_has_no_safe_limit(bench: &Bench) {
    let cgroup = Cgroup::with_memory(bench);
    let run = bench.report(cgroup.attach(bench, &["--follow", "--duration=1ms", "--html=page", "--record=all"]), 0);
    assert!(run.report["starts"] == Value::Array(Vec::new()) && run.stderr.contains("was empty"), "{}", run.stderr);
    assert_eq!((run.quality("suggested_limit"), bench.call(&["report", "all"]).status), ("incomplete", 0));
}

/// As a container's `/dev/shm` is, between two starts.
fn files_that_others_delete_leave_the_footprint(bench: &Bench) {
    let cgroup = Cgroup::with_memory(bench);
    let tracer = cgroup.attach(bench, &["--follow", "--no-heap"]);
    (0..3).for_each(|_| drop(memory_file(bench, &cgroup, 16)));
    tracer.signal(Signal::SIGINT);
    bench.report(tracer, 0).mib("peak_footprint", 16.0..=18.0);
}
