//! The records in the ring buffer. Each starts with a [`Header`].
//!
//! `thread` and `process` are ids in the kernel's root pid namespace. Times are `CLOCK_MONOTONIC`.

use crate::arch::{ADDRESS_BITS, Registers};

/// Values of [`Header::kind`].
pub mod kind {
    pub const ALLOC: u8 = 0;
    pub const FREE: u8 = 1;
    pub const LEVEL: u8 = 2;
    pub const CHARGE: u8 = 3;
    pub const SHARED_FILE: u8 = 4;
    pub const CALL: u8 = 5;
    pub const REGION: u8 = 6;
    pub const FILE: u8 = 7;
    pub const TASK: u8 = 8;
    pub const SPACE_GONE: u8 = 9;
    pub const BYTES: u8 = 10;
    pub const STACK: u8 = 11;
    pub const PYTHON_FRAMES: u8 = 12;
    pub const PYTHON_CODE: u8 = 13;
    pub const WRITE_FAULT: u8 = 14;
    pub const BUFFER: u8 = 15;
    /// A header alone, for its [`runs`](super::Header::runs).
    pub const TICK: u8 = 16;
    /// An [`Alloc`](super::Alloc) that is foreseen, and whose free will not be seen.
    pub const LARGE_BLOCK: u8 = 17;
    pub const MARK: u8 = 18;
}

/// Lost records are counted by class, because each class spoils different metrics.
pub mod class {
    pub const HEAP: usize = 0;
    pub const LEVELS: usize = 1;
    pub const MAPPINGS: usize = 2;
    pub const PROCESSES: usize = 3;
    pub const COUNT: usize = 4;
}

/// Details of a [`Level`] or a [`Charge`]. The first four are the kernel's `MM_*PAGES`.
pub mod counter {
    pub const FILE: u8 = 0;
    pub const ANON: u8 = 1;
    pub const SWAP: u8 = 2;
    pub const SHMEM: u8 = 3;
    pub const HUGETLB: u8 = 4;
}

/// Values of [`Level::cause`].
pub mod cause {
    pub const OTHER: u16 = 0;
    /// The first level of a new address space.
    pub const START: u16 = 1;
    pub const FAULT: u16 = 2;
    pub const FAULT_IN_ALLOCATOR: u16 = 3;
    /// A task outside the tree changed the counter, so no [`Charge`](super::Charge) goes with it.
    pub const OUTSIDE: u16 = 4;
}

/// Anonymous faults on one page after the other, with one stack. Only the first sends a record, which opens the run.
/// Each later one adds 1 to a count, and every record of any kind carries all the counts.
pub mod run {
    pub const COUNTS: u32 = 4;
    pub const COUNT_BITS: u32 = u64::BITS / COUNTS;
    /// A run ends at a multiple of this many pages, so it needs no new page table.
    pub const MOST_PAGES: u64 = 64;

    #[inline(always)]
    pub fn count(counts: u64, index: u32) -> u16 {
        (counts >> (index % COUNTS * COUNT_BITS)) as u16
    }

    /// The counts, with this one set to `count`.
    #[inline(always)]
    pub fn with_count(counts: u64, index: u32, count: u16) -> u64 {
        counts ^ u64::from(self::count(counts, index) ^ count) << (index % COUNTS * COUNT_BITS)
    }
}

/// Details of a [`Free`].
pub mod release {
    pub const FREE: u8 = 0;
    pub const REALLOC_BEGIN: u8 = 1;
    pub const REALLOC_FAILED: u8 = 2;
    pub const REALLOC_FREED: u8 = 3;
}

/// Details of a [`Task`].
pub mod change {
    pub const FORK: u8 = 0;
    pub const EXEC: u8 = 1;
    /// The process was running already.
    pub const FOUND: u8 = 2;
    pub const THREAD_START: u8 = 3;
    pub const THREAD_EXIT: u8 = 4;
    /// The last thread exits.
    pub const EXIT: u8 = 5;
    /// Nothing happened; the record only carries CPU time.
    pub const CPU: u8 = 6;
    /// A handler on a signal stack has called the allocator during a call, whose end is then not seen.
    pub const CALL_INTERRUPTED: u8 = 7;
}

/// Bits of [`Task::flags`].
pub mod task_flag {
    /// tracer holds the task with ptrace.
    pub const HELD: u32 = 1;
    pub const OOM_VICTIM: u32 = 2;
    pub const COMPAT: u32 = 4;
    /// The thread is in `exit`, which leaves the other threads running.
    pub const EXITS_ALONE: u32 = 8;
    /// The thread is at the trampoline of the kernel's return probes, or where its parent had that.
    pub const AT_TRAMPOLINE: u32 = 16;
}

/// Bits of the detail of a [`Call`].
pub mod call_flag {
    pub const BY_ALLOCATOR: u8 = 1;
    /// The thread has mapped code, and waits for tracer to probe it.
    pub const PAUSED: u8 = 2;
    /// The file lives in memory, and its shrinking will be reported.
    pub const FOLLOWS_FILE: u8 = 4;
    /// The call has been reported before, and has populated more pages since.
    pub const GOES_ON: u8 = 8;
}

/// For [`Header::losses`]. The top bit stays set when the count wraps. A branch would have the verifier check a record twice.
#[inline(always)]
pub const fn loss_mark(lost: u64) -> u16 {
    lost as u16 | (lost.wrapping_neg() >> 48) as u16 & 0x8000
}

/// `suggested_limit` has room for this many descriptors of pipes and sockets anyway.
pub const FEW_DESCRIPTORS: u64 = 256;

pub const TMPFS_MAGIC: u32 = 0x0102_1994;
pub const HUGETLBFS_MAGIC: u32 = 0x9584_58f6;

/// Slots in the direct-mapped table of the files that have been sent.
pub const SENT_FILE_SLOTS: u32 = 1 << 14;

/// The most bytes of a command line that are kept.
pub const MAX_COMMAND_BYTES: u64 = 32 << 10;

plain! {
    pub struct Header {
        pub kind: u8,
        /// Its meaning depends on the kind.
        pub detail: u8,
        /// Zero until this record's class has a loss, and changed by each one. It places losses in the order of events.
        pub losses: u16,
        pub space: u32,
        /// The counts of the [`run`]s, from before the record had its place in the ring.
        pub runs: u64,
    }

    /// A successful outermost allocation call has returned. The detail is 1 when it was given a block to replace.
    pub struct Alloc {
        pub header: Header,
        pub thread: u64,
        pub time: u64,
        pub address: u64,
        pub size: u64,
        pub stack: u64,
    }

    pub struct Free {
        pub header: Header,
        pub thread: u64,
        pub time: u64,
        pub address: u64,
    }

    /// The value of one counter of one address space.
    pub struct Level {
        pub header: Header,
        pub cause: u16,
        /// 1 if one anonymous page was charged with it. No [`Charge`] has that page, or those of its run, in its total.
        pub is_charged: u8,
        /// 1 more than the index of the [`run`] that it opens, or 0. Opening adds 1 to that count.
        pub opens: u8,
        pub page_table_pages: u32,
        pub time: u64,
        pub pages: u64,
        /// Where the fault was.
        pub address: u64,
        /// The thread's latest sample.
        pub stack: u64,
    }

    /// Tasks of the tree have added or released physical pages. With [`counter::SWAP`], shared memory that may be the
    /// tree's has gone to swap.
    pub struct Charge {
        pub header: Header,
        pub time: u64,
        pub delta_pages: i64,
        pub total_pages: i64,
    }

    /// A thread writes to a page that is present, in an address space that has been through a fork.
    pub struct WriteFault {
        pub header: Header,
        pub time: u64,
        pub address: u64,
        pub stack: u64,
    }

    /// A pipe or a socket that holds data. One with an id of 0 ends the list that `counter`, a thread, is sending,
    /// and has the number of all of them in `bytes`, unless they are few.
    pub struct Buffer {
        pub header: Header,
        pub counter: u64,
        pub time: u64,
        pub id: u64,
        pub bytes: u64,
    }

    /// A memory file that the tree has written to or mapped is shrinking. The detail is 1 if no [`Charge`] goes with it.
    pub struct SharedFile {
        pub header: Header,
        pub time: u64,
        pub file: u64,
        pub pages: u64,
    }

    /// A system call has returned, or has done what it is about to return from.
    pub struct Call {
        pub header: Header,
        pub time: u64,
        pub number: u64,
        pub arguments: [u64; 6],
        pub result: u64,
        pub file: u64,
        /// The size of the segment, for `shmat`.
        pub length: u64,
        /// With [`call_flag::FOLLOWS_FILE`].
        pub file_pages: u64,
        pub stack: u64,
        /// Pages that became resident during the call without a fault.
        pub populated_anon: u32,
        pub populated_backed: u32,
        /// Those that earlier records of the call have had.
        pub populated_before: u64,
    }

    /// A mapping that `exec` made.
    pub struct Region {
        pub header: Header,
        pub start: u64,
        pub end: u64,
        pub vm_flags: u64,
        pub page_offset: u64,
        pub file: u64,
    }

    /// Names a file id. The components of the path follow, innermost first, each ended by NUL.
    pub struct File {
        pub header: Header,
        pub id: u64,
        pub inode: u64,
        pub block_size: u64,
        /// The number of the device that stands for its file system.
        pub volume: u64,
        pub magic: u32,
        pub device_number: u32,
    }

    pub struct Task {
        pub header: Header,
        pub time: u64,
        pub thread: u32,
        pub process: u32,
        pub parent: u32,
        /// The process id in tracer's pid namespace.
        pub pid: u32,
        pub flags: u32,
        /// As `wait` reports it.
        pub status: u32,
        /// The thread's CPU time since its last record.
        pub cpu_ns: u64,
        pub program: u64,
        pub program_break: u64,
        /// The thread's name, with a zero after it.
        pub name: [u64; 2],
    }

    /// The text of a [mark](crate::mark) follows.
    pub struct Mark {
        pub header: Header,
        pub time: u64,
        pub process: u64,
    }

    pub struct SpaceGone {
        pub header: Header,
        pub time: u64,
        pub mapped_pages: u64,
    }

    /// The target's memory at `address` follows. It belongs to the thread's next [`Stack`], [`PythonCode`] or exec.
    pub struct Bytes {
        pub header: Header,
        pub thread: u64,
        pub address: u64,
    }

    /// Defines a stack id. Its packed frames follow, innermost first. The detail is an [`End`](crate::unwind::End).
    pub struct Stack {
        pub header: Header,
        pub thread: u64,
        pub id: u64,
        /// For a walk that lacked a rule: the key of the last frame's file, or 0, and the registers in that frame.
        pub file_key: u64,
        pub registers: Registers,
        pub first_sp: u64,
        /// That of the kernel's return probes, or 0, and the next return address that it has taken the place of.
        pub trampoline: u64,
        pub hidden_return: u64,
    }

    /// Belongs to the thread's next [`Stack`]. Pairs of words follow, innermost first: the key of a code object and
    /// the index of its instruction, or 0 and an address in the native frame that runs the pairs before it.
    pub struct PythonFrames {
        pub header: Header,
        pub thread: u64,
    }

    /// Defines the key of a code object. The four objects at these addresses came as [`Bytes`].
    pub struct PythonCode {
        pub header: Header,
        pub thread: u64,
        pub key: u64,
        /// Its name, its file, its line table, and its name with those of its classes.
        pub parts: [u64; 4],
        pub first_line: u64,
    }
}

impl Stack {
    /// A code address, and how far above the first frame's `sp` its own lies, up to half a MiB at least.
    #[inline(always)]
    pub fn pack(address: u64, height: u64) -> u64 {
        (address & ((1 << ADDRESS_BITS) - 1)) | (height / 8).min(u64::MAX >> ADDRESS_BITS) << ADDRESS_BITS
    }

    /// The code address and the `sp` of a packed frame.
    pub fn unpack(&self, frame: u64) -> (u64, u64) {
        (frame & ((1 << ADDRESS_BITS) - 1), self.first_sp.wrapping_add((frame >> ADDRESS_BITS) * 8))
    }
}
