//! `attach --listen`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;

use serde_json::Value;

use super::{fetch, grow, series, service, start_attach};
use crate::examples::pages::Page;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [] a_port_in_use_fails_before_the_attach;
        [Need::AnyBackend, ATTACH_ALLOWED] silent_clients_keep_nobody_waiting;
        [Need::Root] metrics_follow_the_target, labels_are_bounded;
        [Need::Root, Need::Installed("prometheus")] prometheus_scrapes_the_metrics;
        [Need::Root, Need::Installed("go")] pprof_reads_what_is_held_now, frames_keep_their_own_addresses;
        [Need::Root, Need::Installed("go"), Need::Installed("python3.12")] pprof_tells_methods_of_one_name_apart;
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
    let page = Page::read("docs/services.md");
    let recipe = page.blocks("yaml").find(|block| block.starts_with("scrape_configs:")).unwrap();
    let recipe = recipe.replace("127.0.0.1:9464", &address) + "global: {scrape_interval: 1s}";
    // A rule that fires proves that a scrape is stored, and Prometheus then calls the address of the alert manager.
    let alerts = TcpListener::bind("127.0.0.1:0").unwrap();
    let manager = format!("{{static_configs: [{{targets: ['{}']}}]}}", alerts.local_addr().unwrap());
    let rule = "{alert: scraped, expr: tracer_program_footprint_bytes}";
    bench.write("rules.yml", format!("groups: [{{name: all, interval: 1s, rules: [{rule}]}}]"));
    bench.write("config.yml", format!("{recipe}\nrule_files: [rules.yml]\nalerting: {{alertmanagers: [{manager}]}}"));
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

fn pprof(bench: &Bench, arguments: &[&str]) -> String {
    let mut pprof = bench.command("go");
    pprof.args(["tool", "pprof"]).args(arguments).env("PPROF_TMPDIR", bench.path("")).env("NO_PROXY", "127.0.0.1");
    let done = Started::new(&mut pprof).finish();
    assert_eq!(done.status, 0, "{}", done.stderr);
    done.stdout
}

/// A function's own value, in what `-top` prints.
fn flat(top: &str, function: &str) -> u64 {
    let line = top.lines().find(|line| line.ends_with(function)).unwrap_or_else(|| panic!("no {function} in {top}"));
    line.split_whitespace().next().unwrap().trim_end_matches('B').parse().unwrap()
}

fn pprof_reads_what_is_held_now(bench: &Bench) {
    let mut service = service(bench);
    let (_tracer, address) = listen(bench, &service, &[]);
    grow(&mut service);
    let top = |path, flag| pprof(bench, &["-top", "-unit=B", flag, &format!("http://{address}/debug/pprof/{path}")]);
    let held = top("heap", "-functions");
    assert!(held.contains("Type: inuse_space"), "{held}");
    assert_mib("grow", flat(&held, " grow"), 31.5..=32.0);
    assert_eq!(flat(&top("allocs", "-sample_index=alloc_space"), " grow"), 32 * MIB);
    assert_eq!(flat(&top("allocs", "-sample_index=alloc_objects"), " grow"), 32);
}

/// Alloy subtracts one scrape from the next, and knows a stack only by its addresses.
fn frames_keep_their_own_addresses(bench: &Bench) {
    let mut service = service(bench);
    let (_tracer, address) = listen(bench, &service, &[]);
    let addresses = || -> BTreeMap<String, String> {
        let raw = pprof(bench, &["-raw", &format!("http://{address}/debug/pprof/allocs")]);
        // `  7: 0x1234 M=2 grow service.c:5 s=0()`
        let location = |line: &str| {
            let (address, rest) = line.split_once(": ")?.1.split_once(" M=")?;
            Some((rest.split_once(' ')?.1.to_owned(), address.to_owned()))
        };
        raw.lines().filter_map(location).collect()
    };
    let before = addresses();
    grow(&mut service);
    let after = addresses();
    assert!(after.keys().any(|frame| frame.starts_with("grow ")), "{after:#?}");
    assert_eq!(BTreeSet::from_iter(after.values()).len(), after.len(), "{after:#?}");
    let lasting = Vec::from_iter(before.keys().filter(|&frame| after.contains_key(frame)));
    assert!(lasting.len() > 1 && lasting.iter().all(|&it| before[it] == after[it]), "{before:#?} {after:#?}");
}

fn pprof_tells_methods_of_one_name_apart(bench: &Bench) {
    bench.run(&["--pprof", "heap.pb.gz"], &["python3.12", &format!("{REPOSITORY}/tests/programs/namesakes.py")]);
    let top = pprof(bench, &["-top", "-unit=B", "-sample_index=peak_heap", "-lines", "-show=load", "heap.pb.gz"]);
    assert_mib("Index.load", flat(&top, "namesakes.py:6"), 20.0..=20.1);
    assert_mib("Cache.load", flat(&top, "namesakes.py:11"), 8.0..=8.1);
}
