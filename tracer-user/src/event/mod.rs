//! The one vocabulary that every backend speaks. Sizes are in bytes, and ranges of mappings are whole pages.

mod cgroup;
mod doubt;
mod file;
mod heap;
mod mapping;
mod mark;
mod process;
mod resident;
mod wording;

pub use cgroup::CgroupReading;
pub use doubt::{Doubt, Loss, ProbeGap, Scope, Untraced};
pub use file::{FileId, Inode};
pub use heap::HeapEvent;
pub use mapping::{Backing, Contents, FileKind, MapEvent, NewMapping, Purpose};
pub use mark::{MOST_LIMITS, Mark, Oddity, Verb};
pub use process::{Birth, Death, ProcessEvent, Program, Runtime};
pub use resident::{Cause, Counter, KeptMemory, KernelEvent, Resize, Sharing, SharingEvent};
pub use wording::lost;

/// An address in a target's address space.
pub type Address = u64;
pub type Span = std::ops::Range<Address>;

/// An address space. Ids are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SpaceId(pub u32);

/// A live process. The key is free for reuse once the process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadKey(pub u32);

/// A call stack, to be named when a profile is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Process(ProcessEvent),
    /// Introduces the next [`FileId`].
    File {
        path: String,
    },
    /// The absolute value of a kernel counter.
    Level {
        space: SpaceId,
        counter: Counter,
        bytes: u64,
        page_table_bytes: u64,
        cause: Cause,
    },
    /// A write to a page that is present, which the kernel copies if a fork has left it shared.
    WriteFault {
        space: SpaceId,
        address: Address,
        stack: Option<StackId>,
    },
    Sharing(SharingEvent),
    Kernel(KernelEvent),
    Cgroup(CgroupReading),
    Map(SpaceId, MapEvent),
    Heap(SpaceId, ThreadKey, HeapEvent),
    /// The allocator is about to hand this out, after the heap probes have been removed. Its free will not be seen.
    LargeBlock {
        space: SpaceId,
        span: Span,
        stack: Option<StackId>,
    },
    /// Its text, for [`Mark::parse`].
    Mark(ProcessKey, Box<[u8]>),
    /// Events of this kind are missing between the previous one and the next.
    Lost(Loss),
    /// Likewise, because the kernel has not run tracer's programs. The events may have been other processes'.
    Skipped(Loss),
    /// What those may have spoiled has been read again, apart from heap blocks.
    Mended,
    /// Some figures are not exact: those of the image that had this pid at the event's time, or everyone's.
    Doubt {
        pid: Option<u32>,
        doubt: Doubt,
    },
}

impl Doubt {
    pub fn for_all(self) -> Event {
        Event::Doubt { pid: None, doubt: self }
    }

    pub fn for_process(self, pid: u32) -> Event {
        Event::Doubt { pid: Some(pid), doubt: self }
    }
}

/// Takes events in the order in which they happened, with their `CLOCK_MONOTONIC` time.
pub trait Sink {
    /// A time of 0 means "as the event before".
    fn accept(&mut self, time_ns: u64, event: Event);
}
