//! How fast `inspect` reads a heap, and what a server under load loses meanwhile.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};

use super::measure::{cost, medians};
use super::memory::Watched;
use super::process::Running;
use super::services::{Server, Service};
use super::table::{MIB, mebibytes, print_header, print_row};
use super::{Lab, Targets};

const LIMIT: Duration = Duration::from_secs(120);
const HEAPS: [(&str, &str); 5] = [
    ("glibc, blocks of 64 B", "./big_heap 64 2048"),
    ("glibc, blocks of 256 B", "./big_heap 256 2048"),
    ("glibc, blocks of 4 KiB", "./big_heap 4096 2048"),
    ("jemalloc, blocks of 256 B", "env LD_PRELOAD=libjemalloc.so.2 ./big_heap 256 2048"),
    (
        "CPython, tuples of a number and a string",
        "/usr/bin/python3 -uc 'kept = [(n, str(n)) for n in range(8_000_000)]; print(); input()' 0<> idle",
    ),
];

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    lab.output("g++ -O2 big_heap.cpp -o big_heap && rm -f idle && mkfifo idle")?;
    print_header(&["Heap", "MiB", "Seconds", "GiB a second", "tracer's peak, MiB"]);
    let (mut slowest, mut most) = (f64::MAX, 0f64);
    for (title, line) in HEAPS {
        let (said, out) = std::io::pipe()?;
        let target = Running::start(lab.command(&format!("exec {line}")).stdout(out))?;
        BufReader::new(said).lines().next().context("the heap was not made")??;
        let line = format!("./tracer inspect --pid {} --json report.json", target.pid());
        let [seconds] = medians(lab.repeats, [&line], |line| Ok(cost(lab, line, LIMIT, None)?.seconds))?;
        let peak = cost(lab, &line, LIMIT, Some(Watched::Tool))?.peak_bytes;
        let bytes =
            lab.json("report.json")?["processes"][0]["anonymous_bytes"].as_f64().context("it found no process")?;
        let rate = bytes / MIB / 1024.0 / seconds;
        print_row(&[
            title.to_owned(),
            mebibytes(bytes),
            format!("{seconds:.2}"),
            format!("{rate:.1}"),
            mebibytes(peak),
        ]);
        (slowest, most) = (slowest.min(rate), most.max(peak));
    }
    targets.at_least("inspect reads a heap at", 1.0, "GiB a second", slowest);
    targets.at_most("inspect's own memory", 100.0, "MiB", most / MIB);
    beside_redis(lab, targets)
}

/// One inspection follows another for as long as the load lasts.
fn beside_redis(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let server = Server::start(lab, Service::Redis)?;
    lab.output("redis-benchmark -s redis/socket -t set -n 2000000 -r 100000000 -d 200 -P 100 -q")?;
    let line = format!("./tracer inspect --pid {}", server.pid());
    let [alone, inspected] = medians(lab.repeats * 3, [false, true], |&inspects| {
        let done = AtomicBool::new(!inspects);
        std::thread::scope(|scope| {
            let inspections = scope.spawn(|| {
                std::iter::from_fn(|| (!done.load(Ordering::Relaxed)).then(|| lab.output(&line)))
                    .try_for_each(|it| it.map(drop))
            });
            let rate = Service::Redis.load(lab);
            done.store(true, Ordering::Relaxed);
            inspections.join().expect("that thread does not panic").and(rate)
        })
    })?;
    print_header(&["Redis, requests a second", "While it is inspected"]);
    print_row(&[alone, inspected].map(|rate| format!("{rate:.0}")));
    targets.at_least("Redis's throughput while it is inspected", 95.0, "%", inspected / alone * 100.0);
    server.stop()
}
