//! Debug files from a server.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::SystemTime;

use nix::sys::signal::Signal;

use super::server::Server;
use super::{ID, build_stripped, record};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root] a_trace_downloads_once_and_as_the_caller, a_miss_is_remembered_for_a_while,
            a_wrong_or_large_file_is_not_used, a_silent_server_holds_nothing_up, a_gate_asks_a_dead_server_once_and_can_be_ended;
    ]
}

const NAMED: &str = "dense (sites.c:6)";
const ENTRY: &str = "cache/debuginfod_client/feedface/debuginfo";

fn serving(bench: &Bench, file: &str) -> Server {
    Server::start(Some(fs::read(bench.path(file)).unwrap()))
}

fn tracer(bench: &Bench, servers: &[&Server], words: &[&str]) -> Command {
    let mut tracer = bench.tracer(words);
    let urls = Vec::from_iter(servers.iter().map(|server| server.url.as_str())).join(" ");
    // An older cache in the home folder would come first.
    tracer.env("HOME", bench.path("")).env("XDG_CACHE_HOME", bench.path("cache"));
    tracer.env("DEBUGINFOD_URLS", urls).env("NO_PROXY", "127.0.0.1");
    tracer
}

fn report(bench: &Bench, servers: &[&Server], variables: &[(&str, &str)]) -> Run {
    let run = Started::new(tracer(bench, servers, &["report", "job.tracer"]).envs(variables.iter().copied())).finish();
    assert_eq!(run.status, 0, "{}", run.stderr);
    run
}

fn a_trace_downloads_once_and_as_the_caller(bench: &Bench) {
    build_stripped(bench, "sites", ID);
    let server = serving(bench, "sites.debug");
    for (program, downloads) in [("./sites.full", 0), ("./sites", 1), ("./sites", 0)] {
        let run = Started::as_if_sudo(&mut tracer(bench, &[&server], &["run", "--heap", program])).finish();
        assert!(run.stderr.contains(NAMED), "{}", run.stderr);
        assert_eq!(server.requests_for(ID), downloads, "{program}");
    }
    assert_eq!(fs::read(bench.path(ENTRY)).unwrap(), fs::read(bench.path("sites.debug")).unwrap());
    assert_eq!(["cache", ENTRY].map(|path| bench.path(path).metadata().unwrap().uid()), [NOBODY; 2]);

    bench.tool("mkdir", &["-m", "755", "roots"]);
    let mut tracer = tracer(bench, &[&server], &["run", "./sites"]);
    let run = Started::as_if_sudo(tracer.env("DEBUGINFOD_CACHE_PATH", "roots")).finish();
    assert!(run.status == 0 && run.stderr.contains("cannot keep debug files in \"roots\""), "{}", run.stderr);
}

fn a_miss_is_remembered_for_a_while(bench: &Bench) {
    build_stripped(bench, "sites", "0badf00d");
    record(bench, "job.tracer", &["./sites"]);
    let (server, miss) = (serving(bench, "sites.debug"), bench.path("cache/debuginfod_client/0badf00d/debuginfo"));
    let asks = || {
        assert_eq!(report(bench, &[&server], &[]).stderr, "");
        server.requests_for("0badf00d")
    };
    assert_eq!([asks(), asks()], [1, 0]);
    assert_eq!(miss.metadata().unwrap().len(), 0);
    File::open(&miss).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!([asks(), asks()], [1, 0]);
    bench.write("cache/debuginfod_client/cache_miss_s", "0\n");
    assert_eq!(asks(), 1);
}

fn a_wrong_or_large_file_is_not_used(bench: &Bench) {
    build_stripped(bench, "sites", "0badf00d");
    let wrong = serving(bench, "sites.debug");
    build_stripped(bench, "sites", ID);
    let right = serving(bench, "sites.debug");
    record(bench, "job.tracer", &["./sites"]);
    let refusals = [
        (report(bench, &[&wrong], &[]), "does not have the build id feedface"),
        (report(bench, &[&right], &[("DEBUGINFOD_MAXSIZE", "100")]), "raise DEBUGINFOD_MAXSIZE"),
    ];
    for (run, cause) in refusals {
        assert!(run.stderr.contains(cause) && !run.stdout.contains(NAMED), "{}{}", run.stdout, run.stderr);
    }
    assert!(!bench.path(ENTRY).exists());
    assert!(report(bench, &[&wrong, &right], &[]).stdout.contains(NAMED));
}

fn a_silent_server_holds_nothing_up(bench: &Bench) {
    build_stripped(bench, "stages", ID);
    let silent = Server::start(None);
    let mut command = tracer(bench, &[&silent], &["run", "--record=job.tracer", "./stages", "service"]);
    let mut running = Started::new(command.env("DEBUGINFOD_TIMEOUT", "0").env("DEBUGINFOD_MAXTIME", "0"));
    // One checkpoint asks, and a later one says so.
    assert!(!running.hear_on_stderr("downloading the debug file").contains("Ctrl-C"));
    running.say("\n");
    running.hear_on_stderr("Ctrl-C goes on without it");
    running.signal(Signal::SIGINT);
    let run = running.finish();
    assert!(run.status == 0 && run.stderr.contains("stages is stripped"), "{}", run.stderr);
    assert_eq!(silent.requests().len(), 1);

    assert!(report(bench, &[&silent], &[("DEBUGINFOD_MAXTIME", "1")]).stderr.contains("stopped waiting"));
    let run = report(bench, &[&silent, &serving(bench, "stages.debug")], &[("DEBUGINFOD_TIMEOUT", "1")]);
    assert!(run.stderr.contains("gave up on") && run.stdout.contains("(stages.c:"), "{}{}", run.stdout, run.stderr);
    assert_eq!(silent.requests().len(), 2);
}

fn a_gate_asks_a_dead_server_once_and_can_be_ended(bench: &Bench) {
    build_stripped(bench, "sites", ID);
    let silent = Server::start(None);
    let words =
        ["gate", "--max=peak_footprint=1G", "--runs=2", "--html=page.html", "--", "sh", "-c", "echo ran; exec ./sites"];
    let run = Started::new(tracer(bench, &[&silent], &words).env("DEBUGINFOD_TIMEOUT", "1")).finish();
    assert_eq!((run.status, run.stdout.matches("ran").count(), silent.requests().len()), (0, 2, 1), "{}", run.stderr);

    let mut gate = Started::new(&mut tracer(bench, &[&silent], &words));
    gate.hear_on_stderr("Ctrl-C goes on without it");
    gate.signal(Signal::SIGTERM);
    let run = gate.finish();
    assert_eq!((run.status, run.stdout.matches("ran").count()), (3, 1), "{}", run.stderr);
}
