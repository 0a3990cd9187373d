//! Recognising the branch of glibc's `_int_malloc` that only large requests reach.
//!
//! To choose a bin, it compares the size with one bound after another. The comparison with four steps of 32 KiB comes
//! only after the size has been found to be at least 44 KiB.

use super::instruction::{Instruction, Register, decode_all};

const SHIFT: u32 = 15;
const STEPS: u32 = 4;

/// Only for those that outlast a call. The request's size and its arena are in these. The same comparison sorts freed
/// chunks further on, whose sizes are not.
fn saved_at(register: Register) -> Option<u8> {
    (19..=28).contains(&register).then_some(8 * register as u8)
}

/// For code at the start of a function: where the kernel saves the register in which that keeps its first argument.
pub fn first_argument_at(code: &[u8]) -> Option<u8> {
    decode_all(code).find_map(|(_, instruction)| match instruction {
        Instruction::Move { to, from: 0 } => Some(saved_at(to)),
        _ => None,
    })?
}

/// For code that runs straight into such a branch: its offset, and where the kernel saves the register with the size.
pub fn large_branch(code: &[u8]) -> Option<(u64, u8)> {
    let (mut shifted, mut size) = (None, None);
    for (offset, instruction) in decode_all(code) {
        match instruction {
            Instruction::Branch { .. } => return Some((offset, saved_at(size?)?)),
            Instruction::ShiftRight { to, from, bits: SHIFT } if to != from => shifted = Some((to, from)),
            Instruction::Compare { register, with } => {
                size = shifted.filter(|&(steps, _)| (register, with) == (steps, STEPS)).map(|(_, size)| size);
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::super::instruction::assemble;
    use super::*;

    const LSR_X27_X19_15: u32 = 0xd34f_fe7b;
    const LSR_X27_X19_12: u32 = 0xd34c_fe7b;
    const LSR_X27_X0_15: u32 = 0xd34f_fc1b;
    const CMP_X27_4: u32 = 0xf100_137f;
    const B_HI: u32 = 0x5400_0208;
    const MOV_X19_X1: u32 = 0xaa01_03f3;
    const MOV_X28_X0: u32 = 0xaa00_03fc;

    #[test]
    fn the_comparison_is_found_for_the_request_alone() {
        let found = |shift| large_branch(&assemble(&[shift, CMP_X27_4, B_HI]));
        assert_eq!([LSR_X27_X19_15, LSR_X27_X19_12, LSR_X27_X0_15].map(found), [Some((8, 152)), None, None]);
        assert_eq!(first_argument_at(&assemble(&[MOV_X19_X1, MOV_X28_X0])), Some(224));
    }
}
