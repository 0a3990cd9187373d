//! Real memory limits: `--memory-limit` and `tracer fit`.

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, Need::AnyBackend] a_job_survives_its_suggested_limit, an_oom_kill_of_any_process_names_the_victim;
        [Need::Root] the_cgroup_is_removed_and_never_looser_than_the_callers, fit_proves_a_tight_limit, fit_tells_failures_apart;
    ]
}

fn a_job_survives_its_suggested_limit(bench: &Bench) {
    for command in
        [[bench.build("hold").as_str(), "80"], [&bench.build("write_file"), "-"], ["./write_file", "on-disk"]]
    {
        let limit = bench.run(&[], &command).value("suggested_limit");
        let run = bench.run(&["--memory-limit", &limit.to_string()], &command);
        assert_eq!(run.report["settings"]["memory_limit_bytes"], limit);
    }
}

fn an_oom_kill_of_any_process_names_the_victim(bench: &Bench) {
    let flags = ["--memory-limit", "40MiB", "--html", "page.html"];
    let run = bench.run(&flags, &["sh", "-c", &format!("{} 100; true", bench.build("hold"))]);
    assert_eq!(run.report["exit"], serde_json::json!({"code": 0, "signal": null, "oom_killed": true}));
    let victim = &run.processes()[run.report["oom_kills"][0]["process_id"].as_u64().unwrap() as usize];
    assert_eq!((&victim["command"][0], &victim["exit"]["signal"]), (&"./hold".into(), &9.into()));
    assert!(
        run.warns("OOM killer ended hold")
            && run.report["top_sites"]["peak_anon"][0]["frames"][0].as_str().unwrap().starts_with("hold")
    );
    assert_eq!(run.mib("peak_footprint", 30.0..=41.0).quality("suggested_limit"), "incomplete");
    let limit = run.stderr.lines().find(|line| line.contains("Safe limit")).unwrap();
    assert!(run.stderr.contains("Needs at least") && limit.contains("unknown"), "{}", run.stderr);
    let page = bench.tool("sh", &["-c", "grep -o 'H4sI[A-Za-z0-9+/=]*' page.html | base64 -d | gzip -d"]);
    assert!(page.contains("This job needs at least") && page.contains("No safe limit is known"));
    for (limit, status) in [("suggested_limit=30MiB", 1), ("suggested_limit=1GiB", 3)] {
        assert_eq!(bench.call(&["gate", "--from", "report.json", "--max", limit]).status, status);
    }
}

fn the_cgroup_is_removed_and_never_looser_than_the_callers(bench: &Bench) {
    let inner = [
        "./tracer",
        "run",
        "--no-heap",
        "--memory-limit",
        "4GiB",
        "--json",
        "inner.json",
        "--",
        "cat",
        "/proc/self/cgroup",
    ];
    let run = bench.run(&["--no-heap", "--memory-limit", "512MiB"], &inner);
    assert!(bench.read("inner.json").contains(&format!(r#""memory_limit_bytes": {}"#, 512 * MIB)));
    let path = run.stdout.lines().find(|line| line.contains("/tracer-")).unwrap().rsplit(':').next().unwrap();
    for folder in std::path::Path::new(path).ancestors().filter(|folder| folder.to_str().unwrap().contains("/tracer-"))
    {
        let exists = |mount: &str| std::path::Path::new(&format!("{mount}{}", folder.display())).exists();
        assert!(!exists("/sys/fs/cgroup") && !exists("/sys/fs/cgroup/memory"), "{folder:?} remains");
    }
}

fn fit_proves_a_tight_limit(bench: &Bench) {
    let run = bench.call(&["fit", "--runs", "2", "--json", "fit.json", "--", &bench.build("hold"), "50"]);
    let result: serde_json::Value = serde_json::from_str(&bench.read("fit.json")).unwrap();
    let limit = result["limit_bytes"].as_u64().unwrap();
    assert_mib("the proved limit", limit, 51.0..=56.0);
    assert!(
        run.stdout.contains(&format!("--memory={}m", limit / MIB))
            && run.stdout.contains(&format!("MemoryMax={}M", limit / MIB))
    );
    assert!(
        run.stderr.starts_with("tracer: fit will run the command many times")
            && run.stderr.contains("killed by the kernel")
    );
    assert!(run.stderr.contains("proof 2 of 2") && run.stderr.contains("cold, under"), "{}", run.stderr);
    let roomy = result["headroom_limit_bytes"].as_u64().unwrap();
    assert!(roomy >= limit + 8 * MIB && run.stdout.contains(&format!("--memory={}m", roomy / MIB)), "{}", run.stdout);
}

fn fit_tells_failures_apart(bench: &Bench) {
    // Run 0 measures, run 1 gives up, run 2 hangs, and the others pass.
    let script = "echo >> runs; case $(wc -l < runs) in 2) echo no room >&2; exit 5;; 3) tail -f /dev/null;; esac";
    let run = bench.call(&["fit", "--runs", "1", "--timeout", "4s", "--", "sh", "-c", script]);
    assert!(run.stderr.contains("failed by itself: it exited with status 5, saying: no room"), "{}", run.stderr);
    assert!(run.stderr.contains("stalled") && run.status == 0, "{}", run.stderr);
    assert_eq!(bench.call(&["fit", "--", "false"]).status, 3);
}
