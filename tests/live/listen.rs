//! `attach --listen`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;

use serde_json::Value;

use super::{fetch, grow, series, service, start_attach};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] a_port_in_use_fails_before_the_attach;
        [Need::AnyBackend, ATTACH_ALLOWED] silent_clients_keep_nobody_waiting;
        [Need::Root] metrics_follow_the_target, labels_are_bounded;
        [Need::Root, Need::Installed("prometheus")] prometheus_scrapes_the_metrics;
        [Need::Root, Need::Installed("go")] pprof_reads_what_is_held_now;
    ]
}

/// Returns tracer and its address.
pub fn listen(bench: &Bench, target: &Started, flags: &[&str]) -> (Started, String) {
    let mut tracer = start_attach(bench, target.pid(), &[&["--listen", ":0"], flags].concat());
    let address = tracer.hear_on_stderr("listening on").split_once("http://").unwrap().1.to_owned();
    assert!(address.starts_with("127.0.0.1:") && !address.ends_with(":0"), "{address}");
    tracer.hear_on_stderr("attached");
    (tracer, address)
}

fn a_port_in_use_fails_before_the_attach(bench: &Bench) {
    let (service, taken) = (service(bench), TcpListener::bind("127.0.0.1:0").unwrap());
    let done =
        start_attach(bench, service.pid(), &["--listen", &taken.local_addr().unwrap().port().to_string()]).finish();
    assert!(done.status == 125 && done.stderr.contains("choose another port") && !done.stderr.contains("attached"));
    assert_eq!(start_attach(bench, service.pid(), &["--listen", "everywhere"]).finish().status, 2);
}

fn metrics_follow_the_target(bench: &Bench) {
    let mut service = service(bench);
    let (tracer, address) = listen(bench, &service, &[]);
    assert_mib("the footprint", series(&fetch(&address, "/metrics"), "tracer_footprint_bytes "), 63.7..=66.0);
    grow(&mut service);
    let metrics = fetch(&address, "/metrics");
    for name in [
        "memory_bytes{kind=\"anon\"}",
        "peak_bytes{metric=\"peak_anon\"}",
        "program_footprint_bytes{program=\"service\"}",
    ] {
        assert_mib(name, series(&metrics, &format!("tracer_{name}")), 95.5..=98.0);
    }
    let exact = [
        ("heap_bytes ", 32 * MIB),
        ("heap_allocations_total", 32),
        ("exact{metric=\"end_heap\"}", 1),
        ("exact{metric=\"suggested_limit\"}", 0),
        ("lost_events_total", 0),
        ("leaks ", 0),
    ];
    for (name, value) in exact {
        assert_eq!(series(&metrics, &format!("tracer_{name}")), value, "{name}");
    }
    assert!(fetch(&address, "/debug/pprof/profile").starts_with("HTTP/1.1 404"));
    service.finish();
    assert_eq!(tracer.finish().status, 0);
}

fn labels_are_bounded(bench: &Bench) {
    let script = "exec 3<&0; for n in {1..30}; do (exec -a cat$n sh -c 'echo up; read go' <&3) & done; wait";
    let mut shell = Started::new(bench.command("bash").args(["-c", script]));
    (0..30).for_each(|_| drop(shell.hear("up")));
    let (_tracer, address) = listen(bench, &shell, &["--no-heap"]);
    let metrics = fetch(&address, "/metrics");
    assert_eq!(metrics.matches("\ntracer_processes{").count(), 21, "{metrics}");
    assert_eq!(series(&metrics, "tracer_processes{program=\"[other]\"}"), 11);
    assert!(!metrics.contains("tracer_heap_"), "what is not measured is not 0: {metrics}");
}

fn silent_clients_keep_nobody_waiting(bench: &Bench) {
    let service = service(bench);
    let (tracer, address) = listen(bench, &service, &[]);
    let mut silent: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    silent[98].write_all(b"GET /metr").unwrap();
    silent[99].write_all(b"GET /debug/pprof/heap HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(series(&fetch(&address, "/metrics"), "tracer_processes{"), 1);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0, "the oldest connection makes room");
    service.finish();
    assert_eq!(tracer.finish().status, 0);
}

fn prometheus_scrapes_the_metrics(bench: &Bench) {
    let mut service = Started::new(bench.command(bench.build("service")).arg0("a \"b\" \\c\nd"));
    service.hear("ready");
    let (_tracer, address) = listen(bench, &service, &[]);
    let job = format!("{{job_name: tracer, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}");
    // A rule that fires proves that a scrape is stored, and Prometheus then calls the address of the alert manager.
    let alerts = TcpListener::bind("127.0.0.1:0").unwrap();
    let manager = format!("{{static_configs: [{{targets: ['{}']}}]}}", alerts.local_addr().unwrap());
    bench.write("rules.yml", "groups: [{name: all, interval: 1s, rules: [{alert: scraped, expr: up}]}]");
    bench.write(
        "config.yml",
        format!("{{scrape_configs: [{job}], rule_files: [rules.yml], alerting: {{alertmanagers: [{manager}]}}}}"),
    );
    let flags = [
        "--config.file=config.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address=127.0.0.1:0",
        "--rules.alert.resend-delay=1s",
    ];
    let mut prometheus = Started::new(bench.command("prometheus").args(flags));
    let line = prometheus.hear_on_stderr("Listening on");
    let own_address = line.split_once("address=").unwrap().1.split(' ').next().unwrap();
    // If Prometheus ends, or the watchdog ends it, this connection ends the wait.
    let wake = alerts.local_addr().unwrap();
    let stop = prometheus.pid();
    std::thread::scope(|scope| {
        scope.spawn(move || (prometheus.finish(), TcpStream::connect(wake)));
        let _called = alerts.accept().unwrap();
        let answer = fetch(own_address, "/api/v1/query?query=tracer_program_footprint_bytes");
        nix::sys::signal::kill(stop, nix::sys::signal::Signal::SIGKILL).unwrap();
        let answer: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
        let found = &answer["data"]["result"][0];
        assert_eq!(found["metric"]["program"], r#"a "b" \c\nd"#, "{answer}");
        assert_mib("the footprint", found["value"][1].as_str().unwrap().parse().unwrap(), 63.7..=66.0);
    });
}

fn pprof_reads_what_is_held_now(bench: &Bench) {
    let mut service = service(bench);
    let (_tracer, address) = listen(bench, &service, &[]);
    grow(&mut service);
    let top = |path: &str, flag: &str| {
        let mut pprof = bench.command("go");
        pprof.args(["tool", "pprof", "-top", "-unit=B", flag, &format!("http://{address}/debug/pprof/{path}")]);
        let done = Started::new(pprof.env("PPROF_TMPDIR", bench.path("")).env("NO_PROXY", "127.0.0.1")).finish();
        assert_eq!(done.status, 0, "{}", done.stderr);
        done.stdout
    };
    let flat = |top: &str, function: &str| {
        let line =
            top.lines().find(|line| line.ends_with(function)).unwrap_or_else(|| panic!("no {function} in {top}"));
        line.split_whitespace().next().unwrap().trim_end_matches('B').parse().unwrap()
    };
    let held = top("heap", "-functions");
    assert!(held.contains("Type: inuse_space"), "{held}");
    assert_mib("grow", flat(&held, " grow"), 31.5..=32.0);
    assert_eq!(flat(&top("allocs", "-sample_index=alloc_space"), " grow"), 32 * MIB);
    assert_eq!(flat(&top("allocs", "-sample_index=alloc_objects"), " grow"), 32);
}
