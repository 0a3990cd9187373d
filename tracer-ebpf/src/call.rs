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

pub const fn path(folder: Option<u8>, name: u8) -> PathArguments {
    PathArguments { folder, name }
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
    Mlock,
    Mlock2,
    Mlockall,
    Munlock,
    Munlockall,
    /// It can make pages resident without a fault.
    Read,
    /// Likewise, in each of a list of buffers.
    ReadVector,
    /// It can fill a socket or a pipe, and no file.
    Send,
    /// It makes a folder, a link or another name that holds no data.
    MakeNode,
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
    /// It only asks about a path, which may be a [mark](crate::mark).
    Access {
        name: u8,
    },
    Exec(PathArguments),
    Vfork,
    Clone,
    Clone3,
    /// It leaves the other threads running.
    ExitThread,
    Ptrace,
    Fcntl,
    Other,
}

impl Call {
    #[inline(always)]
    pub const fn changes_mappings(self) -> bool {
        use Call::*;
        matches!(self, Mmap | Munmap | Mremap | Mprotect | Madvise | Brk | Shmat | Shmdt) || self.changes_locks()
    }

    #[inline(always)]
    const fn changes_locks(self) -> bool {
        matches!(self, Self::Mlock | Self::Mlock2 | Self::Mlockall | Self::Munlock | Self::Munlockall)
    }

    /// Whether it can make memory that then has the call's stack.
    #[inline(always)]
    pub const fn needs_stack(self) -> bool {
        use Call::*;
        matches!(self, Mmap | Mremap | Brk | Shmat | Mlock | Mlock2 | Mlockall | Write { .. } | Fallocate)
    }

    /// Whether its result is a number of bytes that may have passed through a pipe or a socket.
    #[inline(always)]
    pub const fn moves_data(self) -> bool {
        matches!(self, Self::Read | Self::ReadVector | Self::Send | Self::Write { .. })
    }

    /// Whether it may make an inode, given its second and third arguments.
    #[inline(always)]
    pub const fn makes_inode(self, second: u64, third: u64) -> bool {
        const O_CREAT: u64 = 0o100;
        match self {
            Self::Open(OpenFlags::Argument(index)) => (if index == 1 { second } else { third }) & O_CREAT != 0,
            Self::Open(OpenFlags::Behind(_) | OpenFlags::Creating) | Self::MakeNode => true,
            _ => false,
        }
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
