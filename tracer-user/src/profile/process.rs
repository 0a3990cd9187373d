//! The process table.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metric::{Metric, Metrics};

/// One program image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    /// Its index in `processes`.
    pub id: u32,
    /// The image that forked it, or that it replaced.
    pub parent_id: Option<u32>,
    pub pid: u32,
    /// The first 32 KiB of its arguments.
    pub command: Arc<[String]>,
    pub executable: Arc<str>,
    /// The program's name and the arguments that tell it from its other runs, such as a compiler's source file.
    pub label: String,
    pub started_by: StartedBy,
    pub start_ns: u64,
    /// Null if it was still running when the trace ended.
    pub end_ns: Option<u64>,
    /// Null if it was still running, or went on as another program.
    pub exit: Option<Exit>,
    pub metrics: Metrics,
    /// Anonymous memory that it shared with its parent at the fork. Its own peaks include this.
    pub inherited_bytes: u64,
    /// An estimate of its part of the tree's `peak_footprint`. Null if it was not running then.
    pub share_at_peak_bytes: Option<u64>,
}

impl Process {
    pub fn value(&self, metric: Metric) -> Option<u64> {
        self.metrics.get(&metric)?.value
    }

    /// The base name that it was started under.
    pub fn name(&self) -> &str {
        base_name(self.command.first().filter(|first| !first.is_empty()).map_or(&self.executable, String::as_str))
    }

    /// Its peak without what it shared with its parent, by which processes are ranked.
    pub fn own_peak_bytes(&self) -> u64 {
        self.value(Metric::PeakFootprint).unwrap_or(0).saturating_sub(self.inherited_bytes)
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StartedBy {
    Exec,
    Fork,
    /// It shares its parent's address space, so it has no memory of its own.
    Vfork,
    /// It was running before the trace.
    Attach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// True only on the kernel's evidence. For the whole command: any of its processes was killed.
    pub oom_killed: bool,
}

impl Exit {
    pub fn from_wait_status(status: i32) -> Self {
        let status = ExitStatus::from_raw(status);
        Self { code: status.code(), signal: status.signal(), oom_killed: false }
    }

    /// The status as a shell reports it, or `None` if the command has not ended.
    pub fn shell_status(self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| 128 + signal))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OomKill {
    /// The victim's id in `processes`.
    pub process_id: u32,
    pub at_ns: u64,
    /// The ids of the processes with the most memory at that moment, largest first, with their own footprints.
    pub holders: Vec<(u32, u64)>,
}

impl OomKill {
    pub fn process_ids(&mut self) -> impl Iterator<Item = &mut u32> {
        self.holders.iter_mut().map(|(id, _)| id).chain([&mut self.process_id])
    }

    /// Why no limit follows from a trace that has one.
    pub const DOUBT: &str = "the OOM killer cut the job short; give it more memory, or use `tracer fit`";
}
