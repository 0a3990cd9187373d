//! One step of arm64 stack unwinding. BPF takes it on live memory, and the collector on a copy.
//!
//! A call leaves its return address in the link register, lr. A function that makes calls itself saves lr, and the
//! frame pointer just below it. That pair is its *record*, which can be anywhere in the frame.

use crate::unwind::{End, Memory, Saved, inside_call};

/// Values of [`Rule::kind`]. CFA is the caller's `sp`.
pub mod rule_kind {
    /// CFA = sp + 8 × offset
    pub const SP: u8 = 1;
    /// CFA = fp + 8 × offset
    pub const FP: u8 = 2;
    /// The interrupted registers are in the kernel's frame at sp.
    pub const SIGNAL: u8 = 5;
    /// The thread's entry: there is no caller.
    pub const OUTERMOST: u8 = 6;
    /// There is no unwind information. fp is taken to point at a record, so CFA is at least fp + 16.
    pub const FRAME_POINTER: u8 = 7;
    /// The unwind information needs a register or an expression that is not tracked.
    pub const UNSUPPORTED: u8 = 8;
    /// CFA = fp + 8 × offset, on another stack: Go's runtime has switched from a goroutine's to its own.
    pub const SWITCHED: u8 = 9;
}

/// Offsets in the kernel's frame for a signal. The registers follow a `siginfo` and the start of a `ucontext`.
mod signal {
    pub const FP: u64 = 312 + 29 * 8;
    pub const LR: u64 = FP + 8;
    pub const SP: u64 = FP + 16;
    pub const PC: u64 = FP + 24;
    /// Here is the header of the vector registers, with a magic number and their size.
    pub const MARK_AT: u64 = 592;
    pub const MARK: u64 = 528 << 32 | 0x4650_8001;
    pub const LEAST_BYTES: u64 = MARK_AT + 4096;
}

/// Each number counts words.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "bpf"), derive(Debug, PartialEq))]
pub struct Rule {
    pub offset: u32,
    /// The return address is this far below CFA; 0 means that it is still in lr.
    pub lr_slot: u32,
    /// Likewise for the caller's fp.
    pub fp_slot: u32,
    pub kind: u8,
}

plain! {
    pub struct Registers {
        /// An address inside the current instruction. For a caller that is the call, never the one after it.
        pub ip: u64,
        pub sp: u64,
        pub fp: Saved,
        /// 0 in a frame that has made a call.
        pub lr: Saved,
        /// The bits of an address. A return address can have a signature above them.
        pub address_mask: u64,
        /// 1 if `sp` is only a lower bound, since the frame before had no unwind information.
        pub is_guessed: u64,
    }
}

impl Rule {
    pub const FRAME_POINTER: Self = Self { offset: 2, lr_slot: 1, fp_slot: 2, kind: rule_kind::FRAME_POINTER };
    /// The most that each number can be, which is a frame of 8 MiB.
    pub const MOST: u32 = (1 << 20) - 1;

    pub const fn of_kind(kind: u8) -> Self {
        Self { offset: 0, lr_slot: 0, fp_slot: 0, kind }
    }

    #[inline(always)]
    pub const fn to_bits(self) -> u64 {
        self.offset as u64 | (self.lr_slot as u64) << 20 | (self.fp_slot as u64) << 40 | (self.kind as u64) << 60
    }

    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self {
            offset: bits as u32 & Self::MOST,
            lr_slot: (bits >> 20) as u32 & Self::MOST,
            fp_slot: (bits >> 40) as u32 & Self::MOST,
            kind: (bits >> 60) as u8,
        }
    }

    /// From the value of the register that it starts from.
    #[inline(always)]
    pub fn cfa(self, base: u64) -> u64 {
        base.wrapping_add(8 * u64::from(self.offset))
    }

    #[inline(always)]
    pub fn place_of(slot: u32, cfa: u64) -> u64 {
        cfa.wrapping_sub(8 * u64::from(slot))
    }
}

impl Registers {
    /// A frame that was interrupted at `ip`, in an address space whose addresses have so many bits.
    #[inline(always)]
    pub fn interrupted(ip: u64, sp: u64, fp: u64, lr: u64, address_bits: u32) -> Self {
        let address_mask = (1u64 << (address_bits % u64::BITS)) - 1;
        Self { ip: ip & address_mask, sp, fp: Saved::known(fp), lr: Saved::known(lr), address_mask, is_guessed: 0 }
    }

    /// The address that a return address stands for.
    #[inline(always)]
    pub fn code_address(&self, word: u64) -> u64 {
        word & self.address_mask
    }

    /// Moves to the caller's frame. Each place that reads memory costs the verifier time, so all rules share four.
    #[inline(always)]
    pub fn step(&mut self, mut rule: Rule, memory: &mut impl Memory) -> Result<(), End> {
        // With no `sp` to go by, the frame's own record tells where it ends.
        if self.is_guessed != 0 && rule.kind == rule_kind::SP && rule.fp_slot == rule.lr_slot + 1 {
            (rule.kind, rule.offset) = (rule_kind::FP, rule.fp_slot);
        }
        let base = match rule.kind {
            rule_kind::SP | rule_kind::SIGNAL => Saved::known(self.sp),
            rule_kind::FP | rule_kind::FRAME_POINTER | rule_kind::SWITCHED => self.fp,
            rule_kind::OUTERMOST => return Err(End::Complete),
            _ => return Err(End::UnsupportedRule),
        };
        let (mut cfa, is_guess) = (rule.cfa(base.get(memory)), rule.kind == rule_kind::FRAME_POINTER);
        let height = cfa.wrapping_sub(self.sp);
        // A handler returns into the vDSO, which has no unwind information for that.
        let is_signal = rule.kind == rule_kind::SIGNAL
            || (is_guess
                && height > signal::LEAST_BYTES
                && memory.word(self.sp + signal::MARK_AT) == Some(signal::MARK));
        let failure = if is_guess { End::NoUnwindInfo } else { End::Unreadable };
        let mut next = self.lr;
        if is_signal {
            cfa = memory.word(self.sp + signal::SP).ok_or(End::Unreadable)?;
            next.at = self.sp + signal::PC;
        } else if height >= 64 << 20 && !matches!(rule.kind, rule_kind::SP | rule_kind::SWITCHED) {
            // A caller's frame is above its callee's and not far away. Anything else was not a frame pointer.
            return Err(failure);
        } else if rule.lr_slot != 0 {
            next.at = Rule::place_of(rule.lr_slot, cfa);
        }
        let next = self.code_address(next.get(memory));
        if next < 4096 {
            return Err(failure);
        }
        if is_signal {
            (self.ip, self.fp.at, self.lr.at) = (next, self.sp + signal::FP, self.sp + signal::LR);
        } else {
            (self.ip, self.lr) = (inside_call(next), Saved::known(0));
            if rule.fp_slot != 0 {
                self.fp.at = Rule::place_of(rule.fp_slot, cfa);
            }
        }
        (self.sp, self.is_guessed) = (cfa, u64::from(is_guess && !is_signal));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Addresses and their words.
    struct Stack<'a>(&'a [(u64, u64)]);

    impl Memory for Stack<'_> {
        fn word(&mut self, address: u64) -> Option<u64> {
            self.0.iter().find(|&&(at, _)| at == address).map(|&(_, word)| word)
        }
    }

    const SP: u64 = 0x7000_0000;
    const LEAF: Rule = Rule::of_kind(rule_kind::SP);
    /// A frame of 96 bytes, with its record at the bottom.
    const PLAIN: Rule = Rule { offset: 12, lr_slot: 11, fp_slot: 12, kind: rule_kind::SP };

    /// The `ip` and `sp` after a step.
    fn step(registers: &mut Registers, rule: Rule, words: &[(u64, u64)]) -> Result<(u64, u64), End> {
        registers.step(Rule::from_bits(rule.to_bits()), &mut Stack(words)).map(|()| (registers.ip, registers.sp))
    }

    #[test]
    fn only_the_innermost_frame_can_return_through_its_register() {
        let mut registers = Registers::interrupted(0x5000, SP, SP, 0x6004, 48);
        assert_eq!(step(&mut registers, LEAF, &[]), Ok((0x6003, SP)));
        assert_eq!(step(&mut registers, LEAF, &[]), Err(End::Unreadable));
    }

    #[test]
    fn a_signature_is_no_part_of_a_return_address() {
        for (bits, signed) in [(48, 0x005a_8000_0000_6004), (39, 0x005a_5a80_0000_6004)] {
            let mut registers = Registers::interrupted(0x5000, SP, SP, 0, bits);
            let expected = if bits == 48 { 0x8000_0000_6003 } else { 0x6003 };
            assert_eq!(step(&mut registers, PLAIN, &[(SP + 8, signed)]), Ok((expected, SP + 96)));
        }
    }

    #[test]
    fn the_frame_after_one_of_unknown_size_is_found_by_its_record() {
        let words = [(SP, SP + 400), (SP + 8, 0x6004), (SP + 408, 0x7004)];
        let mut registers = Registers::interrupted(0x5000, SP, SP, 0, 48);
        assert_eq!(step(&mut registers, Rule::FRAME_POINTER, &words), Ok((0x6003, SP + 16)));
        assert_eq!(step(&mut registers, PLAIN, &words), Ok((0x7003, SP + 496)));
    }

    #[test]
    fn a_signal_frame_leads_to_the_interrupted_leaf_on_another_stack() {
        let saved = [(signal::MARK_AT, signal::MARK), (signal::SP, 0x9000), (signal::PC, 0x6000), (signal::LR, 0x7004)];
        let words = saved.map(|(offset, word)| (SP + offset, word));
        let mut registers = Registers::interrupted(0x5000, SP, SP + signal::LEAST_BYTES, 0, 48);
        assert_eq!(step(&mut registers, Rule::FRAME_POINTER, &words), Ok((0x6000, 0x9000)));
        assert_eq!(step(&mut registers, LEAF, &words), Ok((0x7003, 0x9000)));
    }
}
