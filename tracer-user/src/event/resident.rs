//! The kernel's counts of pages in memory.

use super::{Address, Inode, SpaceId, Span, StackId};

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
    /// One fault for each of this many anonymous pages, from `address` up.
    Faults {
        address: Address,
        pages: u16,
        stack: Option<StackId>,
        in_allocator: bool,
    },
    /// A task outside the tree changed it, so no [`SharingEvent::Charged`] reflects the change.
    Outside,
    Other,
}

impl Cause {
    /// `None` unless it is a fault.
    pub fn is_in_allocator(self) -> Option<bool> {
        match self {
            Self::Fault { in_allocator, .. } | Self::Faults { in_allocator, .. } => Some(in_allocator),
            Self::Start | Self::Outside | Self::Other => None,
        }
    }
}

/// How pages that several address spaces map are told from pages that one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    Charged,
    /// From forks and write faults, by the model's own ledger.
    Inferred,
    #[default]
    Sampled,
}

/// What it takes to count each page once, when several address spaces map it or none does.
#[derive(Clone, Debug, PartialEq)]
pub enum SharingEvent {
    /// The running sum of the physical pages, `Anon` or `Shmem`, that the tree's tasks have added and released.
    Charged { counter: Counter, total_bytes: i64, space: SpaceId, delta_bytes: i64 },
    /// Shared memory that may be the tree's has gone to swap. Its charges no longer add up.
    Swapped,
    /// Running processes are being found one by one. Until they are settled or sampled, they may share all that they have.
    Pending,
    /// The space was found to have the anonymous pages there that `lender` has from `from` on, which have been reported.
    Borrowed { space: SpaceId, span: Span, lender: SpaceId, from: Address },
    /// Shared memory that those processes keep, mapped or not.
    Kept(KeptMemory),
    /// The size of all of that, from a backend that reports no end of it.
    Found { shmem_bytes: u64 },
    /// The size of one shared object of hugetlb pages that they keep.
    FoundHugetlb { bytes: u64 },
    /// All that was found has been reported. `unplaced_bytes` of it count more than once, at unknown addresses.
    Settled { unplaced_bytes: u64 },
    /// A sample from `/proc`: how much of the summed anonymous memory is counted more than once, and how much shared
    /// memory is mapped.
    Sampled { duplicate_anon_bytes: u64, shmem_bytes: u64 },
    /// The size of a memory file.
    MemoryFile { inode: Inode, bytes: u64, cause: Resize },
}

/// A memory file, or shared anonymous memory, from before the trace. It is the tree's until it is reported to shrink.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptMemory {
    pub space: SpaceId,
    pub inode: Inode,
    pub bytes: u64,
    /// The offsets that are known to have pages.
    pub filled: Vec<Span>,
}

/// Why the size of a memory file is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resize {
    /// It is about to be mapped, and its end will be reported.
    Found,
    /// The call can have added `most_bytes`. If the file is new to the model, the rest is older.
    Written { space: SpaceId, most_bytes: u64, stack: Option<StackId> },
    /// A size of 0 is the last report.
    Shrunk,
    /// Likewise, by a task outside the tree, so no [`SharingEvent::Charged`] reflects it.
    ShrunkOutside,
}

/// Kernel memory that holds the tree's data.
#[derive(Clone, Debug, PartialEq)]
pub enum KernelEvent {
    /// Every pipe and socket of a space that holds data: a number that names it in all spaces, and its bytes.
    Buffers(SpaceId, Vec<(u64, u64)>),
    /// How many descriptors of pipes and sockets a space has open, or 0 if they are few.
    Descriptors(SpaceId, u64),
    /// How many inodes the tree has on tmpfs.
    Inodes(u64),
}
