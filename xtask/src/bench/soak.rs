//! tracer's own memory over a long attach, to a service of steady size in which everything is replaced.

use std::time::Duration;

use anyhow::Result;
use procfs::process::Process;

use super::memory::{anonymous_bytes, map_bytes};
use super::process::{Attached, Running};
use super::table::{MIB, mebibytes, print_header, print_row};
use super::{Lab, Targets};

const SAMPLES: u32 = 20;

pub fn run(lab: &Lab, length: Duration, targets: &mut Targets) -> Result<()> {
    let service = Running::start(&mut lab.command("exec ./churn"))?;
    let attached = Attached::to(lab, service.pid())?;
    let tracer = Process::new(attached.tracer.pid().as_raw())?;
    print_header(&["Seconds attached", "Anonymous, MiB", "BPF maps, MiB", "Descriptors", "Threads"]);
    let mut totals = Vec::new();
    for sample in 1..=SAMPLES {
        std::thread::sleep(length / SAMPLES);
        let [anonymous, maps] = [anonymous_bytes(&tracer), map_bytes(attached.tracer.pid())].map(|bytes| bytes as f64);
        print_row(&[
            (length * sample / SAMPLES).as_secs().to_string(),
            mebibytes(anonymous),
            mebibytes(maps),
            tracer.fd_count()?.to_string(),
            tracer.stat()?.num_threads.to_string(),
        ]);
        totals.push(anonymous + maps);
    }
    let report = attached.detach()?;
    let heap = &report["metrics"]["heap_allocations"];
    println!("\nAllocations seen: {heap}. Events lost: {}.", report["lost_events"]);
    // Caches and bounded tables fill at first.
    let settled = &totals[totals.len() / 4..];
    let growth = settled.iter().fold(0.0, |most, total| (total - settled[0]).max(most));
    let what = format!("tracer's growth after the first quarter of {}", humantime::format_duration(length));
    targets.at_most(&what, 2.0, "MiB", growth / MIB);
    Ok(())
}
