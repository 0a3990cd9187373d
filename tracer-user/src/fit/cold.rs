//! A limit with headroom, tried as a fresh container meets it: with none of its code in the page cache.
//!
//! Cached pages stay charged to whoever read them first. A job that must read its own code under a tight limit evicts one
//! page of it for the next, and crawls.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use super::result;
use super::trial::{Outcome, trial};
use crate::host::file::open_regular;
use crate::launch::Command;
use crate::metric::duration;
use crate::output::console::say;
use crate::profile::Report;

const FIRST_STEP_BYTES: u64 = 16 << 20;
const MOST_TRIES: u32 = 6;
/// A run may take half as long again as one without a limit, and this much more.
const NOISE: Duration = Duration::from_millis(500);

/// Returns the first limit from `least_bytes` on under which a cold run is about as fast as under `ceiling_bytes`.
pub fn find(
    command: &Command,
    report: &Report,
    [least_bytes, ceiling_bytes]: [u64; 2],
    patience: Duration,
) -> Result<Option<u64>> {
    let run = |title: &str, limit_bytes: u64, patience: Duration| -> Result<Option<Duration>> {
        say(&format!("tracer: cold, {title}: "));
        evict(command, report)?;
        let started = Instant::now();
        let outcome = trial(command, limit_bytes, patience).inspect_err(|_| say("\n"))?;
        say(&format!("{} after {}\n", result::outcome(&outcome), duration(started.elapsed().as_nanos() as u64)));
        Ok((outcome == Outcome::Passed).then(|| started.elapsed()))
    };
    // The disk has had no part in `patience`.
    let Some(usual) = run("without a limit", ceiling_bytes, patience * 4)? else { return Ok(None) };
    let limits = (0..MOST_TRIES).map(|steps| least_bytes + FIRST_STEP_BYTES * ((1 << steps) - 1));
    for limit_bytes in limits.take_while(|&bytes| bytes <= ceiling_bytes) {
        if run(&format!("under {} MiB", limit_bytes >> 20), limit_bytes, usual * 3 / 2 + NOISE)?.is_some() {
            return Ok(Some(limit_bytes));
        }
    }
    Ok(None)
}

/// Drops the cached pages of the files that the job mapped. The kernel keeps those that any process has mapped now.
fn evict(command: &Command, report: &Report) -> Result<()> {
    command.caller.with_file_rights(|| {
        let mapped = report.mappings.iter().filter(|mapping| mapping.file_backed);
        for file in mapped.filter_map(|mapping| open_regular(&mapping.name).ok()) {
            // A page that has yet to be written would stay.
            let _ = file.sync_data();
            let _ = fadvise(&file, 0, None, Advice::DontNeed);
        }
        Ok(())
    })?;
    Ok(())
}
