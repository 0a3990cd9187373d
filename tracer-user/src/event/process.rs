//! The life of processes, threads and address spaces.

use std::path::Path;
use std::sync::Arc;

use super::{Address, ProcessKey, SpaceId, StackId, ThreadKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub command: Arc<[String]>,
    pub executable: Arc<str>,
    pub program_break: Address,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Birth {
    /// The child shares its parent's address space if the id is the same.
    Fork {
        parent: ProcessKey,
    },
    Exec(Program),
    /// It was running before the trace.
    Found {
        parent: ProcessKey,
        program: Program,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Death {
    /// As `wait` reports it.
    pub status: i32,
    /// The kernel marked it as a victim of the OOM killer.
    pub oom_victim: bool,
}

/// A runtime whose ways a reader of the figures should know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    Jvm,
    Node,
    DotNet,
    PyPy,
    Go,
    /// Go with `GOMEMLIMIT` set.
    GoWithLimit,
    /// A CPython whose frames tracer cannot read.
    UnknownPython,
    FreeThreadedPython,
}

impl Runtime {
    /// For those that a file's name gives away.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.file_name()?.to_str()? {
            "libjvm.so" => Some(Self::Jvm),
            "libcoreclr.so" => Some(Self::DotNet),
            name if name == "node" || name.starts_with("libnode.so") => Some(Self::Node),
            name => name.starts_with("libpypy").then_some(Self::PyPy),
        }
    }

    /// Whether it can write a perf map for the code that it generates.
    pub fn has_jit(self) -> bool {
        matches!(self, Self::Jvm | Self::Node | Self::DotNet | Self::PyPy)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProcessEvent {
    /// A new program image. `pid` is as tracer's caller sees it.
    Start {
        process: ProcessKey,
        pid: u32,
        space: SpaceId,
        birth: Birth,
    },
    End {
        process: ProcessKey,
        death: Death,
    },
    /// It is no more, and its end was lost.
    Vanished {
        process: ProcessKey,
    },
    ThreadStart {
        process: ProcessKey,
    },
    ThreadEnd {
        process: ProcessKey,
        thread: ThreadKey,
    },
    /// CPU time that no earlier event has reported.
    Cpu {
        process: ProcessKey,
        nanoseconds: u64,
    },
    /// `mapped_bytes` is the kernel's total of its mappings, where the backend knows it.
    SpaceGone {
        space: SpaceId,
        mapped_bytes: Option<u64>,
    },
    Uses(Runtime),
    /// A process has died at the trampoline of the kernel's return probes.
    KilledByProbe {
        pid: u32,
    },
    /// What a thread is called now.
    Named {
        thread: ThreadKey,
        name: Arc<str>,
    },
    /// A thread has this stack. That is reported for few of those that have it.
    Has {
        thread: ThreadKey,
        stack: StackId,
    },
    /// The heap probes have been removed, and no heap event follows.
    ProbesRemoved {
        /// Blocks are to keep their pages, where first touch would otherwise decide.
        keeps_blame: bool,
    },
}
