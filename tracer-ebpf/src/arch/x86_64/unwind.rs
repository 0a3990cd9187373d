//! One step of x86-64 stack unwinding. BPF takes it on live memory, and the collector on a copy.

use crate::unwind::{End, Memory, Saved, inside_call};

/// Values of [`Rule::kind`]. CFA is the caller's `sp`, and the return address is at CFA − 8.
pub mod rule_kind {
    /// CFA = sp + offset
    pub const SP: u8 = 1;
    /// CFA = bp + offset
    pub const BP: u8 = 2;
    /// CFA = bx + offset
    pub const BX: u8 = 3;
    /// CFA = *(bp + offset), and the caller's bp = *bp: a frame that realigns the stack.
    pub const REALIGNED: u8 = 4;
    /// The interrupted registers are in the `ucontext` at sp.
    pub const SIGNAL: u8 = 5;
    /// The thread's entry: there is no caller.
    pub const OUTERMOST: u8 = 6;
    /// There is no unwind information, so CFA = bp + 16 is a guess.
    pub const FRAME_POINTER: u8 = 7;
    /// The unwind information needs a register or an expression that is not tracked.
    pub const UNSUPPORTED: u8 = 8;
    /// CFA = bp + offset, on another stack: Go's runtime has switched from a goroutine's to its own.
    pub const SWITCHED: u8 = 9;
}

plain! {
    pub struct Rule {
        pub offset: i32,
        /// The caller's bp is at CFA − 8 × this; 0 means that bp is unchanged.
        pub bp_slot: u16,
        /// Likewise for bx.
        pub bx_slot: u8,
        pub kind: u8,
    }

    pub struct Registers {
        /// An address inside the current instruction. For a caller that is the call, never the one after it.
        pub ip: u64,
        pub sp: u64,
        pub bp: Saved,
        pub bx: Saved,
    }
}

impl Rule {
    pub const FRAME_POINTER: Self = Self { offset: 16, bp_slot: 2, bx_slot: 0, kind: rule_kind::FRAME_POINTER };

    pub const fn of_kind(kind: u8) -> Self {
        Self { offset: 0, bp_slot: 0, bx_slot: 0, kind }
    }

    #[inline(always)]
    pub const fn to_bits(self) -> u64 {
        self.offset as u32 as u64 | (self.bp_slot as u64) << 32 | (self.bx_slot as u64) << 48 | (self.kind as u64) << 56
    }

    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self {
            offset: bits as i32,
            bp_slot: (bits >> 32) as u16,
            bx_slot: (bits >> 48) as u8,
            kind: (bits >> 56) as u8,
        }
    }
}

impl Registers {
    /// A frame that was interrupted at `ip`.
    #[inline(always)]
    pub fn interrupted(ip: u64, sp: u64, bp: u64, bx: u64) -> Self {
        Self { ip, sp, bp: Saved::known(bp), bx: Saved::known(bx) }
    }

    /// A frame that a call returns to.
    #[inline(always)]
    pub fn calling(return_address: u64, sp: u64, bp: u64, bx: u64) -> Self {
        Self::interrupted(inside_call(return_address), sp, bp, bx)
    }

    /// The address that a return address stands for.
    #[inline(always)]
    pub fn code_address(&self, word: u64) -> u64 {
        word
    }

    /// Moves to the caller's frame. Each place that reads memory costs the verifier time, so all rules share three.
    #[inline(always)]
    pub fn step(&mut self, rule: Rule, memory: &mut impl Memory) -> Result<(), End> {
        let base = match rule.kind {
            rule_kind::SP | rule_kind::SIGNAL => Saved::known(self.sp),
            rule_kind::BP | rule_kind::REALIGNED | rule_kind::FRAME_POINTER | rule_kind::SWITCHED => self.bp,
            rule_kind::BX => self.bx,
            rule_kind::OUTERMOST => return Err(End::Complete),
            _ => return Err(End::UnsupportedRule),
        };
        let base = base.get(memory);
        let is_signal = rule.kind == rule_kind::SIGNAL;
        let mut cfa = if is_signal { in_context(base, 15) } else { base.wrapping_add_signed(rule.offset.into()) };
        if is_signal || rule.kind == rule_kind::REALIGNED {
            cfa = memory.word(cfa).ok_or(End::Unreadable)?;
        }
        let failure = if rule.kind == rule_kind::FRAME_POINTER { End::NoUnwindInfo } else { End::Unreadable };
        // A caller's frame is above its callee's and not far away. Anything else was not a frame pointer.
        let is_near = cfa.wrapping_sub(self.sp).wrapping_sub(1) < 64 << 20;
        if !is_near && !matches!(rule.kind, rule_kind::SP | rule_kind::SIGNAL | rule_kind::SWITCHED) {
            return Err(failure);
        }
        let next = memory.word(if is_signal { in_context(base, 16) } else { cfa.wrapping_sub(8) }).ok_or(failure)?;
        if is_signal {
            (self.ip, self.sp, self.bp.at, self.bx.at) = (next, cfa, in_context(base, 10), in_context(base, 11));
            return Ok(());
        }
        if next < 4096 {
            return Err(failure);
        }
        if rule.bp_slot != 0 {
            self.bp.at = cfa.wrapping_sub(8 * u64::from(rule.bp_slot));
        } else if rule.kind == rule_kind::REALIGNED {
            self.bp.at = base;
        }
        if rule.bx_slot != 0 {
            self.bx.at = cfa.wrapping_sub(8 * u64::from(rule.bx_slot));
        }
        (self.ip, self.sp) = (inside_call(next), cfa);
        Ok(())
    }
}

/// Where a signal frame keeps a register. `uc_mcontext` starts 40 bytes in, with bp, bx, sp and ip in its words 10, 11,
/// 15 and 16.
#[inline(always)]
fn in_context(sp: u64, word: u64) -> u64 {
    sp.wrapping_add(40 + 8 * word)
}
