//! Where each instruction of a function leads.

use super::instruction::{Instruction, Register, decode_all};
use crate::arch::{Flow, Goal};

/// Each instruction's address and flow, for code that starts at `start`.
///
/// A jump through the global offset table takes three: one for the slot's page, one to load from it, and the jump.
pub fn flows(code: &[u8], start: u64) -> impl Iterator<Item = (u64, Flow)> {
    // The register that has each, with the address.
    let (mut page, mut slot) = (None::<(Register, u64)>, None::<(Register, u64)>);
    decode_all(code).map(move |(offset, instruction)| {
        let address = start.wrapping_add(offset);
        let at = |distance| Goal::Direct(address.wrapping_add_signed(distance));
        let through =
            |register| slot.filter(|slot| slot.0 == register).map_or(Goal::Computed, |slot| Goal::Slot(slot.1));
        let flow = match instruction {
            Instruction::Jump(distance) => Flow::Jump(at(distance)),
            Instruction::Call(distance) => Flow::Call(at(distance)),
            Instruction::Branch { distance, .. } => Flow::Branch(at(distance)),
            Instruction::JumpTo(register) => Flow::Jump(through(register)),
            Instruction::CallTo(register) => Flow::Call(through(register)),
            Instruction::Return => Flow::Return,
            Instruction::SignedJump => Flow::Jump(Goal::Computed),
            Instruction::Trap => Flow::Trap,
            _ => Flow::Next,
        };
        let unless = |known: Option<(Register, u64)>, changed| known.filter(|known| known.0 != changed);
        (page, slot) = match instruction {
            Instruction::Address { to, distance, by_page: true } => {
                (Some((to, (address & !0xfff).wrapping_add_signed(distance))), unless(slot, to))
            }
            Instruction::Load { to, base, offset } => {
                (None, page.filter(|page| page.0 == base).map(|(_, page)| (to, page.wrapping_add(offset))))
            }
            Instruction::Compute(to) | Instruction::Move { to, .. } => (unless(page, to), unless(slot, to)),
            _ => (None, None),
        };
        (address, flow)
    })
}

#[cfg(test)]
mod tests {
    use super::super::instruction::assemble;
    use super::*;

    const LDR_X17_X16_24: u32 = 0xf940_0e11;
    const ADD_X16: u32 = 0x9100_6210;
    const ADD_X17: u32 = 0x9100_6231;
    const BR_X17: u32 = 0xd61f_0220;
    const B_BACK_8: u32 = 0x17ff_fffe;
    const BL_16: u32 = 0x9400_0004;
    const B_NE_12: u32 = 0x5400_0061;
    const TBZ_BACK_4: u32 = 0x361f_ffe0;
    const RET: u32 = 0xd65f_03c0;
    const RETAA: u32 = 0xd65f_0bff;
    const BRK: u32 = 0xd420_7d00;
    const ADRP_X16_TWO_PAGES: u32 = 0xd000_0010;

    fn last(words: &[u32]) -> Flow {
        flows(&assemble(words), 0x5010).last().unwrap().1
    }

    #[test]
    fn each_kind_of_jump_has_its_goal() {
        let at = Goal::Direct;
        let expected =
            [Flow::Jump(at(0x5008)), Flow::Call(at(0x5020)), Flow::Branch(at(0x501c)), Flow::Branch(at(0x500c))];
        assert_eq!([B_BACK_8, BL_16, B_NE_12, TBZ_BACK_4].map(|word| last(&[word])), expected);
        let expected = [Flow::Return, Flow::Jump(Goal::Computed), Flow::Trap, Flow::Next];
        assert_eq!([RET, RETAA, BRK, ADD_X16].map(|word| last(&[word])), expected);
    }

    #[test]
    fn a_jump_leads_through_a_slot_only_while_its_register_is_unchanged() {
        let with = |between| last(&[ADRP_X16_TWO_PAGES, LDR_X17_X16_24, between, BR_X17]);
        assert_eq!([with(ADD_X16), with(ADD_X17)], [Flow::Jump(Goal::Slot(0x7018)), Flow::Jump(Goal::Computed)]);
    }
}
