//! The system calls that bear on memory, by what they do. Both backends go by this.

/// Where a call that opens a file has its flags.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug))]
pub enum OpenFlags {
    Argument(u8),
    /// The argument points to them.
    Behind(u8),
    /// It opens for writing, and truncates.
    Creating,
    /// It makes a memory file.
    NewMemoryFile,
}

/// The arguments that hold a path, and the descriptor of the folder that it starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug))]
pub struct PathArguments {
    pub folder: Option<u8>,
    pub name: u8,
}

/// Each number in here is the index of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug))]
pub enum Call {
    Mmap,
    Munmap,
    Mremap,
    Mprotect,
    Madvise,
    Brk,
    Shmat,
    Shmdt,
    /// These three can make pages resident without a fault.
    Read,
    Mlock,
    Mlockall,
    /// It can add pages to a memory file.
    Write {
        descriptor: u8,
    },
    /// Likewise, or take them away.
    Fallocate,
    Open(OpenFlags),
    /// It can close a memory file's last descriptor.
    Close,
    /// It can take pages from an open memory file, or from a segment.
    Shrink,
    Truncate(PathArguments),
    /// It takes a name from a file, unless any of its `flags` are set.
    Unlink {
        path: PathArguments,
        flags: Option<u8>,
    },
    Exec(PathArguments),
    Vfork,
    Clone,
    Clone3,
    /// It leaves the other threads running.
    ExitThread,
    Ptrace,
    Other,
}

impl Call {
    #[inline(always)]
    pub const fn changes_mappings(self) -> bool {
        use Call::*;
        matches!(self, Mmap | Munmap | Mremap | Mprotect | Madvise | Brk | Shmat | Shmdt)
    }

    /// Whether it can make a mapping, which then has the call's stack.
    #[inline(always)]
    pub const fn maps(self) -> bool {
        matches!(self, Self::Mmap | Self::Mremap | Self::Brk | Self::Shmat)
    }

    #[inline(always)]
    pub const fn populates(self) -> bool {
        matches!(self, Self::Read | Self::Mlock | Self::Mlockall)
    }

    /// The argument with the descriptor of a file that it can add pages to.
    #[inline(always)]
    pub const fn written_descriptor(self) -> Option<u8> {
        match self {
            Self::Write { descriptor } => Some(descriptor),
            Self::Fallocate => Some(0),
            _ => None,
        }
    }
}
