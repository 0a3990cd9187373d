//! Real servers under load, while tracer comes and goes. `cargo xtask bench services` is the long form.
//!
//! Each server has a Unix socket in the test's folder, and no network port.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::support::*;

pub fn tests() -> Vec<Test> {
    tests![
        [Need::Root, Need::Installed("redis-server"), Need::Installed("redis-benchmark")] redis_survives_attach_and_kill;
        [Need::Root, Need::Installed(POSTGRES_VERSIONS)] postgres_survives_attach_and_kill;
    ]
}

const POSTGRES_VERSIONS: &str = "/usr/lib/postgresql";
const CYCLES: usize = 5;

/// Runs a client over and over until the file `stop` exists, and says `round` after each run that succeeds.
fn start_load(bench: &Bench, client: &str) -> Started {
    let script = format!("until test -e stop; do {client} > client.log; echo round; done");
    Started::new(bench.command("sh").args(["-ec", &script]))
}

/// Attaches and detaches, and then kills tracer, while the client runs. Returns how often the client ran.
fn disturb(bench: &Bench, server: &Started, client: &str) -> usize {
    let pid = server.pid().to_string();
    let attach = |flags: &[&str]| {
        let mut tracer =
            Started::new(&mut bench.tracer(&[&["attach", "--pid", &pid, "--json", "report.json"], flags].concat()));
        tracer.hear_on_stderr("tracer: attached to");
        tracer
    };
    let load = start_load(bench, client);
    for cycle in 0..CYCLES {
        let run = bench.report(attach(&["--duration", &format!("{}ms", 1 + 40 * cycle)]), 0);
        assert!(run.value("peak_anon") > MIB);
    }
    // With the largest budget, the heap probes are still in place at the kill.
    let tracer = attach(&["--max-overhead", "100%"]);
    bench.tool("sh", &["-ec", client]);
    tracer.signal(Signal::SIGKILL);
    tracer.finish();
    bench.tool("sh", &["-ec", client]);
    bench.write("stop", "");
    let load = load.finish();
    assert_eq!(load.status, 0, "a client failed: {}", load.stderr);
    2 + load.stdout.lines().count()
}

/// Returns its log.
fn shut_down(server: Started) -> String {
    server.signal(Signal::SIGTERM);
    let run = server.finish();
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    run.stdout + &run.stderr
}

fn redis_survives_attach_and_kill(bench: &Bench) {
    let mut server = Started::new(bench.command("redis-server").args(["--port", "0", "--unixsocket", "socket"]));
    server.hear("eady to accept connections");
    let rounds =
        disturb(bench, &server, "redis-benchmark -q -s socket -c 8 -n 2000 -r 1000000000 lpush list __rand_int__");
    let length = bench.tool("redis-cli", &["-s", "socket", "llen", "list"]);
    assert_eq!(length.trim().parse(), Ok(2000 * rounds));
    shut_down(server);
}

fn postgres_survives_attach_and_kill(bench: &Bench) {
    let versions = std::fs::read_dir(POSTGRES_VERSIONS).unwrap().map(|entry| entry.unwrap().path().join("bin"));
    let programs: PathBuf = versions.filter(|folder| folder.join("postgres").exists()).max().unwrap();
    let (programs, folder) = (programs.display(), bench.path("").display().to_string());
    let script = format!(
        "{programs}/initdb -N -A trust -U tester --no-locale data > initdb.log && \
         exec {programs}/postgres -D data -k {folder} -p 5432 -c listen_addresses= -c fsync=off"
    );
    // PostgreSQL refuses to run as root.
    let mut server = Started::new(bench.command("sh").args(["-c", &script]).uid(NOBODY).gid(NOBODY));
    server.hear_on_stderr("ready to accept connections");
    let client = |line: &str| format!("{programs}/{line} -h {folder} -p 5432 -U tester postgres");
    bench.tool("sh", &["-c", &client("pgbench -i")]);
    let rounds = disturb(bench, &server, &client("pgbench -n -c 2 -t 50"));
    let count = bench.tool("sh", &["-c", &client("psql -XAtc 'select count(*) from pgbench_history'")]);
    assert_eq!(count.trim().parse(), Ok(2 * 50 * rounds));
    let log = shut_down(server);
    assert!(!["ERROR", "PANIC", "by signal"].iter().any(|word| log.contains(word)), "{log}");
}
