//! Finding a leak in a running program.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;

use super::listen::listen;
use super::{fetch, ready};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![[Need::Root] a_leak_among_churn_is_named_first, a_leak_is_followed_across_recycled_workers]
}

/// Scrapes as Prometheus would, until the leak shows.
fn await_leak(address: &str) {
    let started = Instant::now();
    let is_leak = |line: &str| line.starts_with("tracer_leak_age_seconds{") && line.contains("lose (");
    while !fetch(address, "/metrics").lines().any(is_leak) {
        assert!(started.elapsed() < HANG, "no leak in {}", fetch(address, "/metrics"));
        std::thread::sleep(Duration::from_millis(250));
    }
}

/// The cases run side by side, since growth takes time to show. The benchmark says how long.
fn a_leak_among_churn_is_named_first(bench: &Bench) {
    let cases: [(&str, &[&str], &str); 5] = [
        ("heap", &["--max-overhead=100%"], "allocation"),
        ("mapping", &["--max-overhead=100%"], "touch"),
        ("heap", &["--no-heap"], "touch"),
        ("mapping", &["--no-heap"], "touch"),
        ("heap", &["--max-overhead=1%"], "touch"),
    ];
    let program = bench.build("leak");
    let running = cases.iter().enumerate().map(|(index, (kind, flags, _))| {
        let mut target = ready(bench, &[&program, kind]);
        let json = format!("--json={index}.json");
        let (tracer, address) = listen(bench, &target, &[flags, &[json.as_str()][..]].concat());
        target.say("\n");
        (target, tracer, address)
    });
    for (index, (target, tracer, address)) in Vec::from_iter(running).into_iter().enumerate() {
        await_leak(&address);
        tracer.signal(Signal::SIGINT);
        let summary = tracer.finish().stderr;
        target.signal(Signal::SIGKILL);
        let report: Value = serde_json::from_str(&bench.read(&format!("{index}.json"))).unwrap();
        let (leaks, context) = (report["leaks"].as_array().unwrap(), format!("{:?}: {summary}", cases[index]));
        let is_planted = |leak: &Value| leak["frames"].to_string().contains("lose (leak.c:");
        assert!(leaks.first().is_some_and(is_planted) && leaks[0]["blame"] == cases[index].2, "{context}");
        let rate = |leak: &Value| leak["bytes_per_second"].as_u64().unwrap();
        assert_mib(&context, leaks.iter().filter(|leak| is_planted(leak)).map(rate).sum(), 0.5..=1.5);
        assert!(leaks[0]["age_ns"].as_u64() > Some(10_000_000_000), "{context}");
        let blocks = &leaks[0]["blocks"];
        assert!(leaks[0]["thread"] == "leak" && blocks.is_object() == (cases[index].2 == "allocation"), "{context}");
        if blocks.is_object() {
            assert!(
                blocks["frees"] == 0 && blocks["live"].as_u64() == Some(leaks[0]["live_bytes"].as_u64().unwrap() >> 15)
            );
            assert!(blocks["oldest_age_ns"].as_u64() > Some(10_000_000_000) && summary.contains(", with 0 of"));
        }
        let listed = summary.split_once("What keeps growing").unwrap().1.split("\n\n").next().unwrap();
        assert!(listed.contains("lose") && !listed.contains("fill_cache") && !listed.contains("saw"), "{context}");
    }
}

fn a_leak_is_followed_across_recycled_workers(bench: &Bench) {
    let program = bench.build("recycled");
    for flag in ["--heap", "--no-heap"] {
        let mut target = ready(bench, &[&program]);
        let (tracer, address) = listen(bench, &target, &[flag]);
        target.say("\n");
        await_leak(&address);
        tracer.signal(Signal::SIGINT);
        let summary = tracer.finish().stderr;
        let listed = summary.split_once("What keeps growing").unwrap().1.split("\n\n").next().unwrap();
        assert!(
            listed.contains("in each of")
                && listed.contains("lose")
                && !listed.contains("build_table")
                && !listed.contains("log_request"),
            "{summary}"
        );
    }
}
