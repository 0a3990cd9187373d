//! Finding the cheapest place for a probe at the start of a function.
//!
//! The kernel emulates a probed branch or `adr`. Any other instruction is single-stepped, which takes a second trap.

use tracer_ebpf::state::Signature;

use super::instruction::{FP, Instruction, Register, decode_all};

/// The offset of the first emulated instruction that every call reaches with the needed registers intact. A return
/// probe takes over the link register, so it must come before that is signed or saved.
///
/// A call to free null need not reach it. Nor does a free have a return probe, so its probe can pass the making of a frame.
pub fn cheapest_probe(code: &[u8], signature: Signature) -> Option<u64> {
    let is_free = signature == Signature::Free;
    let is_needed = |register: Register| register < signature.arguments() as Register || (!is_free && register >= FP);
    let mut fallback = None;
    for (offset, instruction) in decode_all(code) {
        match instruction {
            Instruction::Branch { if_zero: Some(0), .. } if is_free => fallback = Some(offset),
            Instruction::Branch { .. } | Instruction::Jump(_) | Instruction::Address { .. } => return Some(offset),
            Instruction::Nothing | Instruction::Compare { .. } => {}
            Instruction::Save if is_free => {}
            Instruction::Compute(to) | Instruction::Move { to, .. } | Instruction::ShiftRight { to, .. }
                if !is_needed(to) => {}
            _ => break,
        }
    }
    fallback
}

/// No function does, since a call would overwrite its return address.
pub fn starts_with_call(_: &[u8]) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::super::instruction::assemble;
    use super::*;

    const BTI: u32 = 0xd503_245f;
    const PACIASP: u32 = 0xd503_233f;
    const STP: u32 = 0xa9bd_7bfd;
    const SUB_SP: u32 = 0xd100_83ff;
    const MOV_FP: u32 = 0x9100_03fd;
    const MOV_X1_X0: u32 = 0xaa00_03e1;
    const SUB_X0: u32 = 0xd100_4000;
    const CBZ_X0: u32 = 0xb400_0200;
    const ADR: u32 = 0x1000_0002;
    const BL: u32 = 0x9400_0010;

    fn probe(words: &[u32], signature: Signature) -> Option<u64> {
        cheapest_probe(&assemble(words), signature)
    }

    #[test]
    fn the_probe_moves_to_an_emulated_instruction() {
        assert_eq!(probe(&[BTI, MOV_X1_X0, ADR], Signature::Size), Some(8));
        assert_eq!(probe(&[CBZ_X0, ADR], Signature::BlockSize), Some(0));
    }

    #[test]
    fn it_stays_when_a_needed_register_changes_or_is_saved() {
        for blocker in [PACIASP, STP, SUB_SP, MOV_FP, MOV_X1_X0, BL] {
            assert_eq!(probe(&[BTI, blocker, ADR], Signature::BlockSize), None);
        }
    }

    #[test]
    fn a_null_free_passes_no_probe_where_that_costs_nothing() {
        assert_eq!(probe(&[CBZ_X0, PACIASP, STP, MOV_FP, ADR], Signature::Free), Some(16));
        assert_eq!(probe(&[BTI, CBZ_X0, SUB_X0, ADR], Signature::Free), Some(4));
    }
}
