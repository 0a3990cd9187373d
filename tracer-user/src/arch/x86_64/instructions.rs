//! Where each instruction of a function leads.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use crate::arch::{Flow, Goal};

pub const LONGEST_INSTRUCTION: usize = 15;

/// Each instruction's address and flow, for code that starts at `start`.
pub fn flows(code: &[u8], start: u64) -> impl Iterator<Item = (u64, Flow)> {
    Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().map(|instruction| {
        let flow = match instruction.flow_control() {
            FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
            FlowControl::Return => Flow::Return,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(goal(&instruction)),
            FlowControl::ConditionalBranch => Flow::Branch(goal(&instruction)),
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call(goal(&instruction)),
            FlowControl::Exception | FlowControl::Interrupt => Flow::Trap,
        };
        (instruction.ip(), flow)
    })
}

fn goal(instruction: &Instruction) -> Goal {
    match instruction.near_branch_target() {
        0 if instruction.is_ip_rel_memory_operand() => Goal::Slot(instruction.ip_rel_memory_address()),
        0 => Goal::Computed,
        address => Goal::Direct(address),
    }
}
