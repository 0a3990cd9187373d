//! Changes to the mappings of an address space.

use super::{Address, FileId, Inode, Span, StackId};

/// Where a file's pages live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileKind {
    Disk,
    /// On tmpfs, or a memfd.
    Memory,
    /// A buffer of the kernel's, such as a packet ring or io_uring's queues.
    Ring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backing {
    Private,
    SharedAnonymous,
    File(FileId, FileKind),
    /// Pages that the kernel provides, such as the vDSO.
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    General,
    /// Made from inside an allocation call.
    Allocator,
    /// The stack that the kernel extends downwards on a fault.
    MainStack,
    ThreadStack,
    /// A segment of a program or a library.
    Image,
    /// A System V segment, attached at this address.
    Segment(Address),
}

/// The part of a file that a mapping starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contents {
    pub inode: Inode,
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewMapping {
    pub span: Span,
    pub backing: Backing,
    pub accessible: bool,
    pub purpose: Purpose,
    /// The size of its pages, if they come from hugetlb.
    pub huge_page: Option<u64>,
    pub contents: Option<Contents>,
    pub is_locked: bool,
    pub stack: Option<StackId>,
}

impl NewMapping {
    /// Accessible anonymous memory, with no stack.
    pub fn private(span: Span, purpose: Purpose) -> Self {
        let backing = Backing::Private;
        Self {
            span,
            backing,
            accessible: true,
            purpose,
            huge_page: None,
            contents: None,
            is_locked: false,
            stack: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum MapEvent {
    /// `fixed` means that the caller chose the address, and so meant to replace what was there.
    Map {
        mapping: NewMapping,
        fixed: bool,
    },
    /// A mapping that `exec` made, or that was there before the trace. It may be reported more than once.
    Existing(NewMapping),
    Unmap(Span),
    Protect {
        span: Span,
        accessible: bool,
    },
    /// `later` says whether mappings are born locked from now on, if the call decides that.
    Lock {
        span: Span,
        is_locked: bool,
        /// It makes each private page writable now, and so copies those that are shared.
        populates: bool,
        later: Option<bool>,
        stack: Option<StackId>,
    },
    Remap {
        from: Span,
        to: Span,
        fixed: bool,
        keep_source: bool,
    },
    /// Where the program break is, after a loss.
    FoundBreak(Address),
    Break {
        address: Address,
        by_allocator: bool,
        stack: Option<StackId>,
    },
    /// `shmdt`
    Detach(Address),
    /// The pages are gone, and the mapping stays.
    Discard(Span),
    /// `MADV_REMOVE`: likewise, and shared memory loses them too.
    Punch(Span),
    /// `MADV_FREE`: the pages stay until the kernel wants them.
    LazyFree(Span),
    /// Every page of the span was found resident. Who touched them is not known, so the call that mapped them stands in.
    Resident {
        span: Span,
        anon: bool,
    },
    /// This many pages in the span became resident without a fault.
    Populate {
        span: Span,
        anon_pages: u64,
        backed_pages: u64,
        stack: Option<StackId>,
    },
}
