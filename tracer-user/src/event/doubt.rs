//! What a backend could not see.

use std::sync::Arc;

use crate::metric::{Metric, Quality};

/// A family of metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Heap,
    /// The kernel's counters, and the footprint that is made of them.
    Resident,
    Footprint,
    /// `suggested_limit`, and the kernel's part that it rests on.
    Limit,
    /// Locked files, and the footprint with them.
    Locked,
    Virtual,
    Everything,
}

impl Scope {
    pub fn covers(self, metric: Metric) -> bool {
        let footprint = metric.is_footprint() || metric == Metric::SuggestedLimit;
        match self {
            Self::Heap => metric.is_heap(),
            Self::Resident => metric.is_resident() || footprint,
            Self::Footprint => footprint,
            Self::Locked => footprint || metric == Metric::PeakLocked,
            Self::Limit => matches!(metric, Metric::SuggestedLimit | Metric::PeakKernel),
            Self::Virtual => metric.is_virtual(),
            Self::Everything => metric != Metric::WallTime,
        }
    }
}

/// Why a binary's allocator calls may go unseen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeGap {
    InlinedRust,
    InlinedJemalloc,
    HiddenExit,
    TooManyFunctions,
    /// It holds the allocator of this name, without its symbols.
    Stripped(&'static str),
}

/// Why a process is not under ptrace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Untraced {
    NoHold,
    TooDear,
    Refused { error: Arc<str>, ptrace_scope: u32 },
    WantsDebugger,
    IsDebugger,
    Setuid,
    Sanitizer,
}

/// Why some figures are not exact. The text in a variant is a name, or an error's message.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    HeapDeclined,
    HeapNotNeeded,
    HeapNeedsRoot,
    ForeignProc,
    NoAllocator,
    Sanitizer,
    ProbeGap(ProbeGap),
    NotProbed(Arc<str>),
    /// A path, and the error.
    NotSearched(Arc<(Arc<str>, String)>),
    NoSuchFunction(Arc<str>),
    NotHeld,
    LateAllocator,
    /// tracer's own closes of links wait for such a process, but those of any other tool on the machine do not.
    LeaderExited,
    CallInterrupted,
    ProbesRemoved,
    HeapBypassed,

    LaggingCounters,
    ReadOnTimer,
    KilledUnread,

    MappingsUnreadable(Arc<str>),
    MappingsHidden,
    MappedFileHidden,
    StackGrowth,
    UntracedMappings {
        bytes: u64,
    },

    SharingInferred,
    KernelSampled,
    BuffersHidden,
    /// `are_large` says that there are signs of much memory in them.
    FilesHidden {
        are_large: bool,
    },
    TooManyFiles,
    LocksForgotten,
    LocksPlaced {
        bytes: u64,
    },
    ForksSampled,
    SharedSampled,
    SampledAtAttach,
    ForeignShared,
    SharedSwap,
    SharedOnSwap,
    FilesOnSwap,
    EarlierHugetlb,
    SharedHugetlb {
        bytes: u64,
    },
    OutsideReleases {
        bytes: u64,
    },
    SharedUnseen,
    SharedHidden,
    UnmappedFiles {
        are_large: bool,
    },

    Polled(Untraced),
    EndedUnread(Scope),
    ThirtyTwoBit(Scope),
    FoundLate,
    KillsUnseen,
    NotAdopted(Arc<str>),
    NotFollowed,
    Lost {
        loss: Loss,
        events: u64,
    },
    Skipped(Loss),
    ReadAgain,
    FilesForgotten,
}

impl Doubt {
    /// The figures that it touches, and the best that they can then be.
    pub fn effect(&self) -> (Scope, Quality) {
        use Doubt::*;
        use Quality::{Approximate, Incomplete, Unavailable};
        match *self {
            HeapDeclined | HeapNotNeeded | HeapNeedsRoot | ForeignProc | NoAllocator | Sanitizer => {
                (Scope::Heap, Unavailable)
            }
            ProbeGap(self::ProbeGap::Stripped(_)) => (Scope::Heap, Incomplete),
            ProbeGap(_) | HeapBypassed => (Scope::Heap, Approximate),
            NotProbed(_) | NotSearched(_) | NoSuchFunction(_) | NotHeld | LateAllocator => (Scope::Heap, Incomplete),
            LeaderExited | CallInterrupted | ProbesRemoved => (Scope::Heap, Incomplete),
            LaggingCounters | ReadOnTimer => (Scope::Resident, Approximate),
            KilledUnread => (Scope::Resident, Incomplete),
            MappingsUnreadable(_) | MappingsHidden => (Scope::Virtual, Incomplete),
            MappedFileHidden | StackGrowth | UntracedMappings { .. } => (Scope::Virtual, Approximate),
            SharingInferred | KernelSampled => (Scope::Footprint, Approximate),
            LocksPlaced { .. } => (Scope::Locked, Approximate),
            LocksForgotten => (Scope::Locked, Incomplete),
            BuffersHidden | FilesHidden { are_large: false } => (Scope::Limit, Incomplete),
            FilesHidden { are_large: true } => (Scope::Footprint, Incomplete),
            TooManyFiles | SharedUnseen | SharedHidden | UnmappedFiles { are_large: true } => {
                (Scope::Footprint, Incomplete)
            }
            ForksSampled | SharedSampled | SampledAtAttach | ForeignShared | SharedSwap | EarlierHugetlb => {
                (Scope::Footprint, Approximate)
            }
            FilesOnSwap | FilesForgotten => (Scope::Footprint, Incomplete),
            SharedOnSwap | ReadAgain => (Scope::Footprint, Approximate),
            SharedHugetlb { .. } | OutsideReleases { .. } | UnmappedFiles { .. } => (Scope::Footprint, Approximate),
            Polled(_) | NotAdopted(_) | NotFollowed | KillsUnseen => (Scope::Everything, Incomplete),
            FoundLate => (Scope::Everything, Approximate),
            EndedUnread(scope) => (scope, Unavailable),
            ThirtyTwoBit(scope) => (scope, Incomplete),
            Lost { loss, .. } | Skipped(loss) => (loss.scope(), Incomplete),
        }
    }

    pub fn error_bound(&self) -> Option<u64> {
        match *self {
            Self::UntracedMappings { bytes }
            | Self::SharedHugetlb { bytes }
            | Self::OutsideReleases { bytes }
            | Self::LocksPlaced { bytes } => Some(bytes),
            _ => None,
        }
    }

    /// Whether it spares the processes that start once a loss has been made up for.
    ///
    /// A process whose start the kernel skipped is found only while its parent lives, so that doubt stays.
    pub fn ends_with_mending(&self) -> bool {
        self.loss().is_some() && *self != Self::Skipped(Loss::Processes)
    }

    /// What is left of it for a process that has lived through the mending. Its forgotten blocks stay unknown.
    pub fn after_mending(&self) -> Option<Self> {
        match *self {
            Self::Lost { loss: Loss::Processes, events } => Some(Self::Lost { loss: Loss::Heap, events }),
            _ => (!self.ends_with_mending() || self.loss() == Some(Loss::Heap)).then(|| self.clone()),
        }
    }

    /// The kind of event that it is about the loss of.
    pub fn loss(&self) -> Option<Loss> {
        if let Self::Lost { loss, .. } | Self::Skipped(loss) = *self { Some(loss) } else { None }
    }

    pub fn not_probed(error: &anyhow::Error) -> Self {
        Self::NotProbed(format!("{error:#}").into())
    }
}

/// A kind of event that can go missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Heap,
    Levels,
    Mappings,
    Processes,
}

impl Loss {
    pub fn scope(self) -> Scope {
        match self {
            Self::Heap => Scope::Heap,
            Self::Levels => Scope::Resident,
            Self::Mappings => Scope::Virtual,
            Self::Processes => Scope::Everything,
        }
    }
}
