//! The reasons that a report gives for its doubts.

use std::fmt::{Display, Formatter, Result};

use super::doubt::{Doubt, ProbeGap, Untraced};
use crate::metric::count;

pub fn lost(events: u64) -> String {
    if events == 1 { "1 event was lost".into() } else { format!("{} events were lost", count(events)) }
}

impl Display for Doubt {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::HeapDeclined => "--no-heap",
            Self::HeapNotNeeded => "no limit needs it; --heap measures it",
            Self::HeapNeedsRoot => "the heap needs eBPF, which needs root",
            Self::ForeignProc => "the heap needs a /proc of tracer's own pid namespace, as unshare --mount-proc gives",
            Self::NoAllocator => "a program has no malloc that tracer can find, as in Go or a stripped static binary",
            Self::Sanitizer => "a sanitizer's allocator is not probed",
            Self::ProbeGap(ProbeGap::InlinedRust) => {
                "calls that the compiler has inlined into a Rust global allocator are not seen"
            }
            Self::ProbeGap(ProbeGap::InlinedJemalloc) => {
                "a binary's jemalloc is inlined into its callers, so most calls for small blocks are not seen"
            }
            Self::ProbeGap(ProbeGap::HiddenExit) => "not every way out of an allocator's operator new was found",
            Self::ProbeGap(ProbeGap::TooManyFunctions) => {
                "a binary has more allocator functions than tracer will probe"
            }
            Self::ProbeGap(ProbeGap::Stripped(name)) => {
                return write!(out, "a binary has its own {name} with no symbols to probe; peak_footprint counts its memory");
            }
            Self::NotProbed(error) => return write!(out, "probes could not be placed: {error}"),
            Self::NotSearched(file) => return write!(out, "{} was not searched for an allocator: {}", file.0, file.1),
            Self::NoSuchFunction(name) => {
                return write!(out, "no program or library has the function {name}; `nm` lists those that one has");
            }
            Self::NotHeld => "a new process was not held, and ran before its probes were live",
            Self::LateAllocator => "an allocator was loaded while its program ran",
            Self::LeaderExited => "a process's probes may have ended with its first thread",
            Self::CallInterrupted => {
                "a signal handler called the allocator during another call, and one of the two was not seen"
            }
            Self::ProbesRemoved => "the heap probes were removed when they passed --max-overhead",
            Self::HeapBypassed => {
                "more memory comes from a pool, a garbage collector or an unknown allocator than from malloc; \
                 peak_footprint counts it"
            }
            Self::LaggingCounters => "before Linux 6.2 a thread's latest pages are counted late",
            Self::ReadOnTimer => {
                "without eBPF, the kernel's counters are read only before large releases and on a timer"
            }
            Self::KilledUnread => "a process was killed before its memory could be read",
            Self::MappingsUnreadable(error) => return write!(out, "a process's mappings could not be read: {error}"),
            Self::MappingsHidden | Self::MappedFileHidden => "a process does not let its mappings be read",
            Self::StackGrowth => "a stack's growth is seen only at readings",
            Self::UntracedMappings { .. } => "some mappings changed without a traced call",
            Self::SharingInferred => "before Linux 6.13, the pages that processes share are inferred from their faults",
            Self::KernelSampled => "kernel buffers are estimated from samples",
            Self::BuffersHidden => "the job has many pipes or sockets, whose contents cannot be measured without eBPF",
            Self::FilesHidden { .. } => {
                "a process is not dumpable, so its memory files, locks, pipes and sockets cannot be measured without root"
            }
            Self::NotFollowed => "some threads or processes could not be followed; --verbose says why",
            Self::TooManyFiles => "the job has more memory files than tracer follows",
            Self::LocksForgotten => "locks and rings may have ended unseen, and were no longer counted",
            Self::LocksPlaced { .. } => "some resident file pages have no known address, and may be locked",
            Self::ForksSampled => "pages that forked processes share were sampled",
            Self::SharedSampled => "shared memory was sampled",
            Self::SampledAtAttach => "what the processes shared before the attach was read while they ran",
            Self::ForeignShared => "the job released shared memory that it had not made",
            Self::SharedSwap => "swapped pages count once for each process that shares them",
            Self::SharedOnSwap => "shared memory went to swap, and was counted by the pages that the job had touched or written",
            Self::FilesOnSwap => "part of a memory file went to swap while it was being written, and is not counted",
            Self::FilesForgotten => "events were lost earlier, and memory files from before then may be missing",
            Self::ReadAgain => "events were lost earlier, and what the processes share was then worked out anew",
            Self::EarlierHugetlb => "shared hugetlb pages were counted only at the attach, and by the process with the most",
            Self::SharedHugetlb { .. } => "several processes map hugetlb pages, which are taken to be the same ones",
            Self::OutsideReleases { .. } => "tasks outside the job released some of its pages",
            Self::SharedUnseen => "without eBPF, some of the job's shared anonymous memory could not be counted",
            Self::SharedHidden => {
                "shared memory from before the attach counts only where it is mapped, since its size needs root to read"
            }
            Self::UnmappedFiles { .. } => {
                "memory files that the job filled through a mapping cannot be seen once they are unmapped"
            }
            Self::Polled(cause) => return write!(out, "{cause}, so it was only polled"),
            Self::EndedUnread(_) => "a polled process ended before it was read",
            Self::ThirtyTwoBit(_) => "the system calls of a 32-bit program are not traced",
            Self::FoundLate => "a process was moved into the cgroup, and was found a moment later",
            Self::KillsUnseen => "the OOM killer ended a process that had been moved into the cgroup, before tracer found it",
            Self::NotAdopted(error) => {
                return write!(out, "a process that entered the cgroup could not be traced: {error}");
            }
            Self::Lost { events, .. } => return out.write_str(&lost(*events)),
            Self::Skipped(_) => "the kernel skipped tracer's programs on a busy CPU; `tracer doctor` may show why",
        })
    }
}

impl Display for Untraced {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::NoHold => "--no-hold forbids ptrace",
            Self::TooDear => "stopping the target took more than --max-overhead",
            Self::Refused { error, ptrace_scope } => {
                let cause = match ptrace_scope {
                    0 => "it is traced already, belongs to another user, or is in a sandbox".to_owned(),
                    scope => format!("kernel.yama.ptrace_scope is {scope}"),
                };
                return write!(out, "ptrace was refused for a process ({error}; perhaps {cause})");
            }
            Self::WantsDebugger => "a process asked for a debugger of its own",
            Self::IsDebugger => "a program needs ptrace for itself",
            Self::Setuid => "a setuid program would not get its privileges under ptrace",
            Self::Sanitizer => "a sanitizer's leak check fails under ptrace",
        })
    }
}
