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
    /// The name that it has given itself, as with `PR_SET_NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<Arc<str>>,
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
        program_name(&self.command, &self.executable)
    }

    /// With its whole command where that is short, since a label leaves arguments out.
    pub fn with_pid(&self) -> String {
        let whole =
            Vec::from_iter([self.name()].into_iter().chain(self.command.iter().skip(1).map(String::as_str))).join(" ");
        let is_plain = self.command.len() > 1
            && self.renamed_to.is_none()
            && whole.len() <= 60
            && !matches!(self.started_by, StartedBy::Fork | StartedBy::Vfork);
        format!("{} (pid {})", if is_plain { &whole } else { &self.label }, self.pid)
    }

    /// Its peak without what it shared with its parent, by which processes are ranked.
    pub fn own_peak_bytes(&self) -> u64 {
        self.value(Metric::PeakFootprint).unwrap_or(0).saturating_sub(self.inherited_bytes)
    }
}

/// Whether the kernel's name for a process is more than the start of its program's, its script's or its title's.
pub fn is_own_choice(comm: &str, command: &[String], executable: &str) -> bool {
    const KEPT_BYTES: usize = 15;
    let comm = comm.trim_end_matches(char::REPLACEMENT_CHARACTER);
    let mut given = command.iter().map(String::as_str).chain([executable]).flat_map(|word| [word, base_name(word)]);
    // A login shell has a dash before its name.
    !given.any(|name| name.trim_start_matches('-') == comm || (comm.len() >= KEPT_BYTES - 3 && name.starts_with(comm)))
}

/// What a server has written over its arguments, such as `nginx: worker process`.
pub fn title<'a>(command: &'a [String], executable: &str) -> Option<&'a str> {
    let [only] = command else { return None };
    let ((first, rest), program) = (only.trim().split_once(' ')?, base_name(executable));
    // `redis-server` is a link to `redis-check-rdb`.
    let is_program = base_name(first).split('-').next() == program.split('-').next();
    ((first.ends_with(':') || rest.contains('/') || is_program) && base_name(only) != program).then_some(only.trim())
}

pub fn program_name<'a>(command: &'a [String], executable: &'a str) -> &'a str {
    let first_word = title(command, executable).and_then(|title| title.split(' ').next());
    let first = first_word.map(|word| word.trim_end_matches(':')).or(command.first().map(String::as_str));
    base_name(first.filter(|first| !first.is_empty()).unwrap_or(executable))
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
    /// Why a limit from a job that ended so may be too low.
    pub fn doubt(self) -> Option<String> {
        let ending = match (self.code, self.signal) {
            (Some(code @ 1..), _) => format!("failed with status {code}"),
            (_, Some(signal)) => format!("was ended by signal {signal}"),
            _ => return None,
        };
        Some(format!("the job {ending}, and may not have reached its peak"))
    }

    pub fn from_wait_status(status: i32) -> Self {
        let status = ExitStatus::from_raw(status);
        Self { code: status.code(), signal: status.signal(), oom_killed: false }
    }

    /// The status as a shell reports it, or `None` if the command has not ended.
    pub fn shell_status(self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| 128 + signal))
    }
}
