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

plain! {
    /// A register that a function keeps for its caller. Few frames need its value, so it is read only on demand.
    pub struct Saved {
        pub value: u64,
        /// Where the value is, or 0 when `value` holds it.
        pub at: u64,
    }
}

impl Saved {
    #[inline(always)]
    pub const fn known(value: u64) -> Self {
        Self { value, at: 0 }
    }

    #[inline(always)]
    pub fn get(self, memory: &mut impl Memory) -> u64 {
        if self.at == 0 { self.value } else { memory.word(self.at).unwrap_or(0) }
    }
}

/// A return address can belong to the next line or the next function; the byte before it belongs to the call.
#[inline(always)]
pub fn inside_call(return_address: u64) -> u64 {
    return_address.wrapping_sub(1)
}
