//! What walking a stack has in common on every architecture.

/// The deepest stack that is kept. A power of two, so that a mask bounds an index for the verifier.
pub const MAX_FRAMES: usize = 1024;

/// Why a walk ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug, Hash, zerocopy::TryFromBytes))]
#[repr(u8)]
pub enum End {
    Complete,
    /// BPF has no rule for the last frame yet. A copy of the rest of the stack came first.
    RuleMissing,
    /// A rule was missing, and the ring had no room for a copy.
    NoRoom,
    TooDeep,
    Unreadable,
    NoUnwindInfo,
    UnsupportedRule,
}

/// The target's stack.
pub trait Memory {
    fn word(&mut self, address: u64) -> Option<u64>;
}
