//! Each metric is declared here once. The summary, JSON, schema, gate and docs derive from this table.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Unit, spelling};

/// What a metric's name stands for.
pub struct Definition {
    pub name: &'static str,
    pub unit: Unit,
    pub counts: &'static str,
    pub leaves_out: &'static str,
    pub method: &'static str,
}

macro_rules! metrics {
    ($($variant:ident $name:literal $unit:ident { counts: $counts:expr, leaves_out: $leaves_out:expr, method: $method:expr, })*) => {
        /// The name of a metric.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Metric {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Metric {
            /// With those that only a phase has, which come last.
            pub const EVERY: &[Self] = &[$(Self::$variant),*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $(Self::$variant => &Definition {
                        name: $name,
                        unit: Unit::$unit,
                        counts: $counts,
                        leaves_out: $leaves_out,
                        method: $method,
                    },)*
                }
            }
        }
    };
}

const FROM_COUNTERS: &str = "The kernel's counter is read at every change, so no spike is too short to see.";
const FROM_CALLS: &str = "Every call that changes a mapping is traced, and the total is checked against the kernel's.";
const FROM_PROBES: &str =
    "Probes on the allocator that the program maps see every call. With attach, only later calls count.";
const OUTSIDE_HEAP: &str = "Memory that bypasses the allocator: direct mmap, a garbage collector's heap, stacks.";

metrics! {
    PeakFootprint "peak_footprint" Bytes {
        counts: "What the kernel cannot take back without swap, each page counted once: anonymous, swapped, shared \
            (mapped or not) and hugetlb memory, page tables, and what peak_locked and peak_kernel count.",
        leaves_out: "Mapped files that are not locked, the page cache, untouched reservations, and the kernel's fixed cost \
            for each task and descriptor.",
        method: "The kernel reports each page that the tree's tasks add or release. Where it cannot, pages shared by \
            forked processes are inferred from page faults or sampled, and the result is approximate.",
    }
    SuggestedLimit "suggested_limit" Bytes {
        counts: "A no-swap container limit that this run survives, as tight as is safe.",
        leaves_out: "Larger inputs, other schedules, and runtimes that size their heap from the limit. `tracer fit` proves a limit.",
        method: "1.04 × peak_footprint + 12 MiB + 64 KiB for each thread alive at once + 4 KiB for each pipe or socket of \
            the processes that have over 256, rounded up to a MiB. With pages over 4 KiB, both of those grow by the difference. \
            The additions cover kernel memory and the code that must stay in memory. For a build, \
            its worst case stands in for peak_footprint. In an attach, the older memory files of the targets' cgroup are added.",
    }
    PeakRss "peak_rss" Bytes {
        counts: "Anonymous, file-backed and shared pages that are resident and mapped, summed over address spaces.",
        leaves_out: "Swapped and hugetlb pages, and shared memory that nobody maps. A page counts once for each process that maps it.",
        method: FROM_COUNTERS,
    }
    PeakAnon "peak_anon" Bytes {
        counts: "Resident private memory (heap, stacks, anonymous mappings and written pages of private file mappings), \
            summed over address spaces.",
        leaves_out: "Files, shared memory and untouched pages. A page that forked processes share counts once for each.",
        method: "The kernel's counter is read at every change. Each page of code with a heap probe, usually two, \
            becomes anonymous memory of the target; --no-heap adds none.",
    }
    PeakFile "peak_file" Bytes {
        counts: "Resident pages of mapped files, programs and libraries included. The kernel can drop them at any time.",
        leaves_out: "The page cache of files that are read or written without being mapped, and files on tmpfs.",
        method: "The kernel's counter is read at every change. Heap probes add one page, their trampoline.",
    }
    PeakShmem "peak_shmem" Bytes {
        counts: "Resident pages of shared anonymous mappings, System V segments, and mapped tmpfs files and memfds, \
            summed over address spaces.",
        leaves_out: "Shared memory that is not mapped; peak_footprint has it.",
        method: FROM_COUNTERS,
    }
    PeakSwap "peak_swap" Bytes {
        counts: "Private memory that is swapped out, summed over address spaces.",
        leaves_out: "Shared memory that is swapped out.",
        method: FROM_COUNTERS,
    }
    PeakLocked "peak_locked" Bytes {
        counts: "Resident file pages that the tree has locked with mlock, mlockall or MAP_LOCKED, each counted once.",
        leaves_out: "Locked anonymous and shared memory, which the footprint has anyway. Pages that a device or io_uring \
            has pinned.",
        method: "The calls that lock and unlock are traced. attach reads earlier locks from /proc.",
    }
    PeakKernel "peak_kernel" Bytes {
        counts: "Kernel memory that holds the tree's data: pipe and socket buffers, mapped rings (packet, io_uring, perf) \
            and inodes on tmpfs. It is 0 while they add up to less than 1 MiB.",
        leaves_out: "The fixed cost of a task or a descriptor, caches, System V message queues, and connections that both sides \
            have closed.",
        method: "The tree's descriptors are sampled as data flows through them, and on a timer. An inode counts as 1 KiB.",
    }
    PeakVirtual "peak_virtual" Bytes {
        counts: "Address space, reservations included, summed over processes. It costs almost nothing until it is touched.",
        leaves_out: "The page that the kernel maps for heap probes.",
        method: FROM_CALLS,
    }
    PeakVirtualAnon "peak_virtual_anon" Bytes {
        counts: "Accessible anonymous mappings, private or shared and touched or not, with brk and stacks.",
        leaves_out: "PROT_NONE reservations. Written pages of private file mappings, such as the data of libraries, so \
            peak_anon can be larger.",
        method: FROM_CALLS,
    }
    PeakVirtualFile "peak_virtual_file" Bytes {
        counts: "Accessible mappings of files, touched or not.",
        leaves_out: "PROT_NONE mappings.",
        method: FROM_CALLS,
    }
    PeakHeap "peak_heap" Bytes {
        counts: "Bytes requested from the allocator and not yet freed, touched or not. A realloc replaces its block in one step.",
        leaves_out: "The allocator's overhead and free lists, blocks inherited through fork, and memory that bypasses the allocator.",
        method: FROM_PROBES,
    }
    HeapAllocations "heap_allocations" Count {
        counts: "Successful allocation calls, realloc included. A call that the allocator makes to itself is not counted again.",
        leaves_out: OUTSIDE_HEAP,
        method: FROM_PROBES,
    }
    HeapAllocated "heap_allocated" Bytes {
        counts: "The bytes that all successful allocation calls asked for.",
        leaves_out: OUTSIDE_HEAP,
        method: FROM_PROBES,
    }
    HeapTemporary "heap_temporary" Count {
        counts: "Allocations that the same thread freed with its very next heap call.",
        leaves_out: "Blocks that realloc resized next. Failed calls and free(NULL) do not count as the next call.",
        method: FROM_PROBES,
    }
    HeapUnfreed "heap_unfreed" Bytes {
        counts: "Bytes still allocated when their program exits or execs, or the trace ends: leaks, and what was simply in use.",
        leaves_out: OUTSIDE_HEAP,
        method: FROM_PROBES,
    }
    EndFootprint "end_footprint" Bytes {
        counts: "What peak_footprint counts, at the end: just before the command's first process ends, when the trace \
            does, or at the moment of a report that is saved during the trace.",
        leaves_out: "What peak_footprint leaves out, and processes that had ended by then.",
        method: "As for peak_footprint.",
    }
    EndRss "end_rss" Bytes {
        counts: "What peak_rss counts, at the moment of end_footprint.",
        leaves_out: "What peak_rss leaves out.",
        method: FROM_COUNTERS,
    }
    EndAnon "end_anon" Bytes {
        counts: "What peak_anon counts, at the moment of end_footprint.",
        leaves_out: "What peak_anon leaves out.",
        method: FROM_COUNTERS,
    }
    EndHeap "end_heap" Bytes {
        counts: "What peak_heap counts, at the moment of end_footprint.",
        leaves_out: "What peak_heap leaves out, and the blocks of programs that had ended by then, which heap_unfreed has.",
        method: FROM_PROBES,
    }
    WallTime "wall_time" Nanoseconds {
        counts: "The time from the command's exec, or from attach, to the end of the trace.",
        leaves_out: "tracer's own start and report. The time that probes add to the target is included.",
        method: "The monotonic clock.",
    }
    CpuTime "cpu_time" Nanoseconds {
        counts: "User and system time of all threads of the tree, the cost of the probes included.",
        leaves_out: "tracer's own time, and a thread's last moments: up to one scheduler tick, and freeing its memory.",
        method: "The scheduler's count for each thread, read when it execs or exits and when the trace ends.",
    }
    GrowthFootprint "growth_footprint" Bytes {
        counts: "Of a phase: the highest footprint of what it covers, less that at its start.",
        leaves_out: "Pages that the program had freed before, that its allocator had kept, and that the phase used again.",
        method: "As for peak_footprint.",
    }
    GrowthHeap "growth_heap" Bytes {
        counts: "Of a phase: the highest level of what peak_heap counts, less that at its start.",
        leaves_out: "What peak_heap leaves out.",
        method: FROM_PROBES,
    }
    RetainedFootprint "retained_footprint" Bytes {
        counts: "Of a phase: the footprint at its end less that at its start, or 0. What an allocator keeps of freed \
            blocks counts too.",
        leaves_out: "What growth_footprint leaves out.",
        method: "As for peak_footprint.",
    }
    RetainedHeap "retained_heap" Bytes {
        counts: "Of a phase: what peak_heap counts at its end, less that at its start, or 0.",
        leaves_out: "What peak_heap leaves out.",
        method: FROM_PROBES,
    }
}

impl Metric {
    /// Those of a whole job.
    pub const ALL: &[Self] = Self::EVERY.split_at(Self::GrowthFootprint as usize).0;
    pub const OF_PHASES: [Self; 5] =
        [Self::PeakFootprint, Self::GrowthFootprint, Self::GrowthHeap, Self::RetainedFootprint, Self::RetainedHeap];

    pub fn is_only_of_phases(self) -> bool {
        self >= Self::GrowthFootprint
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn unit(self) -> Unit {
        self.definition().unit
    }

    /// Whether measuring it takes probes on the allocator.
    pub fn is_heap(self) -> bool {
        matches!(
            self,
            Self::PeakHeap
                | Self::EndHeap
                | Self::HeapAllocations
                | Self::HeapAllocated
                | Self::HeapTemporary
                | Self::HeapUnfreed
                | Self::GrowthHeap
                | Self::RetainedHeap
        )
    }

    /// Whether it is a level at one moment, and so not a sum over processes or time.
    pub fn is_peak(self) -> bool {
        self.name().starts_with("peak_")
    }

    pub fn is_footprint(self) -> bool {
        matches!(self, Self::PeakFootprint | Self::EndFootprint)
    }

    pub fn is_resident(self) -> bool {
        matches!(
            self,
            Self::PeakFootprint
                | Self::EndFootprint
                | Self::PeakLocked
                | Self::PeakRss
                | Self::PeakAnon
                | Self::PeakFile
                | Self::PeakShmem
                | Self::PeakSwap
                | Self::EndRss
                | Self::EndAnon
        )
    }

    pub fn is_virtual(self) -> bool {
        matches!(self, Self::PeakVirtual | Self::PeakVirtualAnon | Self::PeakVirtualFile)
    }

    /// Whether each process has it, as well as the tree.
    pub fn is_per_process(self) -> bool {
        !matches!(self, Self::SuggestedLimit | Self::PeakKernel) && !self.is_only_of_phases()
    }

    /// For an error message.
    pub fn names_with_stacks() -> String {
        Vec::from_iter(Self::ALL.iter().filter(|metric| metric.has_stacks()).map(|metric| metric.name())).join(", ")
    }

    pub fn has_stacks(self) -> bool {
        (self.is_heap() && !self.is_only_of_phases())
            || self.is_footprint()
            || matches!(
                self,
                Self::PeakAnon
                    | Self::PeakRss
                    | Self::EndAnon
                    | Self::EndRss
                    | Self::PeakVirtualAnon
                    | Self::PeakVirtualFile
            )
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Metric {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let wanted = spelling::canonical(text);
        Self::EVERY.iter().copied().find(|metric| metric.name() == wanted).with_context(|| {
            let meant = spelling::nearest(&wanted, Self::EVERY.iter().map(|metric| metric.name()));
            let hint = meant.map_or(String::new(), |name| format!("did you mean {name}? "));
            format!("{text:?} is not a metric; {hint}`tracer explain` lists them all")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_any_case_and_spacing() {
        for &metric in Metric::EVERY {
            assert_eq!(metric.name().parse::<Metric>().unwrap(), metric);
        }
        assert_eq!([" Peak-RSS ", "peak rss"].map(|text| text.parse().ok()), [Some(Metric::PeakRss); 2]);
    }

    #[test]
    fn the_manual_ends_with_these_definitions() {
        let mut table = "| Metric | Counts | Leaves out | Method |\n|---|---|---|---|\n".to_owned();
        for Definition { name, counts, leaves_out, method, .. } in
            Metric::EVERY.iter().map(|metric| metric.definition())
        {
            table += &format!("| `{name}` | {counts} | {leaves_out} | {method} |\n");
        }
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md")).unwrap();
        assert!(manual.ends_with(&table), "docs/metrics.md should end with:\n{table}");
    }

    #[test]
    fn a_wrong_name_gets_the_nearest_one() {
        for (typed, meant) in [("peak_fotprint", "peak_footprint"), ("rss", "peak_rss"), ("heap", "peak_heap")] {
            assert!(typed.parse::<Metric>().unwrap_err().to_string().contains(&format!("did you mean {meant}?")));
        }
    }
}
