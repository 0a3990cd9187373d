//! Recognising the branch of glibc's `_int_malloc` that only large requests reach.
//!
//! To choose a bin, it compares the size with one bound after another. The comparison with 160 KiB comes only after the
//! size has been found to be at least 44 KiB.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Register};

const BOUND: u64 = (160 << 10) - 1;
/// The same, as a number of steps of 32 KiB.
const SHIFT: u8 = 15;
const STEPS: u64 = 4;

/// Those that outlast a call, in the order in which the kernel saves them. The request's size and its arena are in these.
/// The same comparison sorts freed chunks further on, whose sizes are not.
const SAVED: [Register; 6] = [Register::R15, Register::R14, Register::R13, Register::R12, Register::RBP, Register::RBX];

fn saved_at(register: Register) -> Option<u8> {
    SAVED.iter().position(|&saved| saved == register).map(|index| 8 * index as u8)
}

fn copy(instruction: &Instruction) -> Option<(Register, Register)> {
    let is_move = matches!(instruction.code(), Code::Mov_rm64_r64 | Code::Mov_r64_rm64);
    is_move.then(|| (instruction.op0_register(), instruction.op1_register()))
}

/// For code at the start of a function: where the kernel saves the register in which that keeps its first argument.
pub fn first_argument_at(code: &[u8]) -> Option<u8> {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    saved_at(instructions.filter_map(|instruction| copy(&instruction)).find(|&(_, from)| from == Register::RDI)?.0)
}

/// For code that runs straight into such a branch: its offset, and where the kernel saves the register with the size.
pub fn large_branch(code: &[u8]) -> Option<(u64, u8)> {
    let (mut copied, mut shifted, mut size) = (None, None, None);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let first = instruction.op0_register();
        match instruction.code() {
            _ if instruction.is_jcc_short_or_near() => return Some((instruction.ip(), saved_at(size?)?)),
            Code::Shr_rm64_imm8 if instruction.immediate8() == SHIFT => shifted = copied.filter(|&(to, _)| to == first),
            Code::Cmp_rm64_imm32 | Code::Cmp_RAX_imm32 | Code::Cmp_rm64_imm8 => {
                size = shifted.and_then(|(steps, size)| {
                    [(size, BOUND), (steps, STEPS)].contains(&(first, instruction.immediate(1))).then_some(size)
                });
            }
            _ => copied = copy(&instruction).or(copied),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOV_R13_RBX: &[u8] = &[0x49, 0x89, 0xdd];
    const SHR_R13: &[u8] = &[0x49, 0xc1, 0xed];
    const CMP_RBX_BOUND: &[u8] = &[0x48, 0x81, 0xfb, 0xff, 0x7f, 0x02, 0x00];
    const CMP_R13_STEPS: &[u8] = &[0x49, 0x83, 0xfd, 0x04];
    const JBE: &[u8] = &[0x76, 0x10];

    #[test]
    fn either_form_of_the_comparison_is_found_and_an_earlier_bound_is_not() {
        let found = |shift, compare| large_branch(&[MOV_R13_RBX, SHR_R13, &[shift], compare, JBE].concat());
        assert_eq!([found(15, CMP_RBX_BOUND), found(15, CMP_R13_STEPS)], [Some((14, 40)), Some((11, 40))]);
        assert_eq!([found(12, CMP_R13_STEPS), found(15, &[])], [None, None]);
        let mov_r13_rax = &[0x49, 0x89, 0xc5][..];
        assert_eq!(large_branch(&[mov_r13_rax, SHR_R13, &[15], CMP_R13_STEPS, JBE].concat()), None);
    }
}
