//! Finding the cheapest place for a probe at the start of a function.
//!
//! The kernel emulates a probed `push`, branch or `nop`. Any other instruction is single-stepped, at ten times the cost.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, OpAccess, Register};
use tracer_ebpf::state::Signature;

/// The probe finds the return address at `sp`, unwinds from `bp` and `bx`, and reads the arguments that it needs.
const NEEDED: [Register; 7] =
    [Register::RSP, Register::RBP, Register::RBX, Register::RDI, Register::RSI, Register::RDX, Register::RCX];

fn needed(signature: Signature) -> &'static [Register] {
    if signature == Signature::Free { &[Register::RDI] } else { &NEEDED[..3 + signature.arguments()] }
}

/// The offset of the first emulated instruction that every call reaches with the needed registers intact.
///
/// A call to free null need not reach it. Nor does a free have a return probe, so its probe can pass the pushes, whose
/// emulation writes to the stack, for a branch after them.
pub fn cheapest_probe(code: &[u8], signature: Signature) -> Option<u64> {
    let (skip_null, needed) = (signature == Signature::Free, needed(signature));
    let mut factory = InstructionInfoFactory::new();
    let mut tested_argument = false;
    let (mut first_push, mut fallback) = (None, None);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        if skip_null && tested_argument && matches!(instruction.code(), Code::Je_rel8_64 | Code::Je_rel32_64) {
            fallback = Some(instruction.ip());
        } else if skip_null && instruction.code() == Code::Push_r64 && is_emulated(&instruction) {
            first_push = first_push.or(Some(instruction.ip()));
        } else if is_emulated(&instruction) {
            return Some(instruction.ip());
        } else if instruction.flow_control() != FlowControl::Next || writes(&mut factory, &instruction, needed) {
            break;
        }
        tested_argument = instruction.code() == Code::Test_rm64_r64
            && [instruction.op0_register(), instruction.op1_register()] == [Register::RDI; 2];
    }
    first_push.or(fallback)
}

/// Whether the code starts with a call. A probe on one leaves a shadow stack without the return address, or with a wrong one.
pub fn starts_with_call(code: &[u8]) -> bool {
    let first = Decoder::new(64, code, DecoderOptions::NONE).decode();
    matches!(first.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// The kernel emulates a `call` too, but see [`starts_with_call`].
fn is_emulated(instruction: &Instruction) -> bool {
    let short_push = instruction.code() == Code::Push_r64 && instruction.len() <= 2;
    let short_nop = instruction.code() == Code::Nopd && instruction.len() == 1;
    short_push || short_nop || instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near()
}

fn writes(factory: &mut InstructionInfoFactory, instruction: &Instruction, registers: &[Register]) -> bool {
    factory.info(instruction).used_registers().iter().any(|used| {
        !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
            && registers.contains(&used.register().full_register())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDBR: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const TEST_RDI: &[u8] = &[0x48, 0x85, 0xff];
    const JE: &[u8] = &[0x74, 0x10];
    const PUSH_RBP: &[u8] = &[0x55];
    const SUB_RSP: &[u8] = &[0x48, 0x83, 0xec, 0x18];
    const MOV_RAX_RDI: &[u8] = &[0x48, 0x89, 0xf8];
    const MOV_RDI_RAX: &[u8] = &[0x48, 0x89, 0xc7];
    const MUL_RSI: &[u8] = &[0x48, 0xf7, 0xe6];
    const CALL: &[u8] = &[0xe8, 0, 1, 0, 0];
    const RET: &[u8] = &[0xc3];

    #[test]
    fn the_probe_moves_to_an_emulated_instruction() {
        assert_eq!(cheapest_probe(&[ENDBR, MOV_RAX_RDI, PUSH_RBP].concat(), Signature::OutAlignSize), Some(7));
        assert_eq!(cheapest_probe(&[TEST_RDI, JE, PUSH_RBP].concat(), Signature::OutAlignSize), Some(3));
    }

    #[test]
    fn it_stays_when_a_needed_register_changes_or_the_function_ends() {
        for blocker in [SUB_RSP, MUL_RSI, RET, CALL, &[0x06]] {
            assert_eq!(cheapest_probe(&[ENDBR, blocker, PUSH_RBP].concat(), Signature::OutAlignSize), None);
        }
    }

    #[test]
    fn a_null_free_passes_no_probe_where_that_costs_nothing() {
        assert_eq!(cheapest_probe(&[TEST_RDI, JE, PUSH_RBP].concat(), Signature::Free), Some(5));
        assert_eq!(cheapest_probe(&[TEST_RDI, JE, PUSH_RBP, SUB_RSP, JE].concat(), Signature::Free), Some(10));
        assert_eq!(cheapest_probe(&[TEST_RDI, JE, MOV_RDI_RAX, PUSH_RBP].concat(), Signature::Free), Some(3));
        assert_eq!(cheapest_probe(&[MOV_RAX_RDI, JE, PUSH_RBP].concat(), Signature::Free), Some(3));
    }
}
