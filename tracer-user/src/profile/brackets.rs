//! The frames that stand for no code, at the root of a stack and at its leaf.

use super::calls::{Frame, FrameKind};

/// Why a stack does not reach the entry of its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cut {
    CollectorBusy,
    TooDeep,
    Unreadable,
    NoUnwindInfo,
    UnsupportedRule,
    TooManyStacks,
}

impl Cut {
    pub fn cause(self) -> &'static str {
        match self {
            Self::CollectorBusy => "collector busy",
            Self::TooDeep => "too deep",
            Self::Unreadable => "stack unreadable",
            Self::NoUnwindInfo => "no unwind information",
            Self::UnsupportedRule => "unsupported unwind rule",
            Self::TooManyStacks => "too many stacks",
        }
    }

    pub fn frame(self) -> Frame {
        Frame::bare(FrameKind::Cut, format!("[cut: {}]", self.cause()))
    }
}

/// In place of a path, for the code that the kernel maps into every process.
pub const VDSO: &str = "[vdso]";

/// What a site's pages are, unless they are plain anonymous ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Leaf {
    SharedMemory,
    File,
    LockedFile,
    Copy,
    HugePages,
    KernelBuffers,
}

impl Leaf {
    const ALL: [Self; 6] =
        [Self::SharedMemory, Self::File, Self::LockedFile, Self::Copy, Self::HugePages, Self::KernelBuffers];

    fn opening(self) -> &'static str {
        match self {
            Self::SharedMemory => "[shared memory",
            Self::File => "[file",
            Self::LockedFile => "[locked file",
            Self::Copy => "[copy on write",
            Self::HugePages => "[huge pages",
            Self::KernelBuffers => "[kernel buffers",
        }
    }

    pub fn frame(self, path: Option<&str>) -> Frame {
        let path = path.map(|path| format!(" {path}")).unwrap_or_default();
        Frame::bare(FrameKind::File, format!("{}{path}]", self.opening()))
    }

    /// Reads it back from a frame's name, which is all that a stored report has.
    pub fn parse(name: &str) -> Option<Self> {
        let opens = |leaf: &Self| name.strip_prefix(leaf.opening()).is_some_and(|rest| rest.starts_with([' ', ']']));
        Self::ALL.into_iter().find(opens)
    }
}
