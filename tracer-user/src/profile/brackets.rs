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

/// What a site's pages belong to, unless they are anonymous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    SharedMemory,
    File,
}

impl Leaf {
    fn opening(self) -> &'static str {
        match self {
            Self::SharedMemory => "[shared memory",
            Self::File => "[file",
        }
    }

    pub fn frame(self, path: Option<&str>) -> Frame {
        let path = path.map(|path| format!(" {path}")).unwrap_or_default();
        Frame::bare(FrameKind::File, format!("{}{path}]", self.opening()))
    }

    /// Reads it back from a frame's name, which is all that a stored report has.
    pub fn parse(name: &str) -> Option<Self> {
        let opens = |leaf: &Self| name.strip_prefix(leaf.opening()).is_some_and(|rest| rest.starts_with([' ', ']']));
        [Self::SharedMemory, Self::File].into_iter().find(opens)
    }
}
