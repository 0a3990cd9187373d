//! Finding the `/tmp/perf-PID.map` that a JIT writes on request.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use crate::host::root::Root;

#[derive(Clone)]
pub struct PerfMap {
    /// The process's root, which outlives it: the JVM writes its map on exit.
    root: Arc<Root>,
    /// As the process knows itself.
    pid: i32,
    owner: u32,
    /// In seconds since 1970. An older map is from another process with the same pid.
    started: i64,
}

impl PerfMap {
    pub fn of(pid: u32) -> Option<Self> {
        let process = procfs::process::Process::new(pid as i32).ok()?;
        let status = process.status().ok()?;
        let started = procfs::boot_time_secs().ok()? + process.stat().ok()?.starttime / procfs::ticks_per_second();
        Some(Self {
            root: Root::of(pid).ok()?,
            pid: status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid),
            owner: status.euid,
            started: started as i64,
        })
    }

    pub(super) fn path(&self) -> String {
        format!("/tmp/perf-{}.map", self.pid)
    }

    pub(super) fn open(&self) -> Option<File> {
        let is_its_own = |found: Metadata| found.uid() == self.owner && found.mtime() >= self.started - 1;
        self.root.open(self.path().as_ref()).ok().filter(|file| file.metadata().is_ok_and(is_its_own))
    }
}
