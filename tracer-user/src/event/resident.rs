//! The kernel's counts of pages in memory.

use super::{Address, FileId, SpaceId, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Anon,
    File,
    Shmem,
    Swap,
    Hugetlb,
}

/// Why a counter has its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The address space came with it.
    Start,
    /// For hugetlb, the level is from just before the fault.
    Fault {
        address: Address,
        stack: Option<StackId>,
        in_allocator: bool,
    },
    /// A task outside the tree changed it, so no [`SharingEvent::Charged`] reflects the change.
    Outside,
    Other,
}

/// How pages that several address spaces map are told from pages that one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    Charged,
    #[default]
    Sampled,
}

/// What it takes to count each page once, when several address spaces map it or none does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SharingEvent {
    /// The running sum of the physical pages, `Anon` or `Shmem`, that the tree's tasks have added and released.
    Charged { counter: Counter, total_bytes: i64, space: SpaceId, delta_bytes: i64 },
    /// A sample from `/proc`: how much of the summed anonymous memory is counted more than once, and how much shared
    /// memory is mapped.
    Sampled { duplicate_anon_bytes: u64, shmem_bytes: u64 },
    /// The size of a memory file. `writer` is the address space that has just written to it.
    MemoryFile { file: FileId, bytes: u64, writer: Option<SpaceId> },
}
