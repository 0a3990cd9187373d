//! Unwind rules for frames that DWARF or Go describes.

use gimli::{
    CfaRule, Operation, OperationIter, Reader, Register, RegisterRule, UnwindExpression, UnwindTableRow, X86_64,
};
use tracer_ebpf::arch::{Rule, rule_kind};

pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// The rule at `address`, unless the row says more than a rule can. `read` looks up an expression of the row's.
pub fn rule_of_row<R: Reader<Offset = usize>>(
    row: &UnwindTableRow<usize>,
    address: u64,
    read: impl FnOnce(UnwindExpression<usize>) -> Option<OperationIter<R>>,
) -> Option<Rule> {
    match row.register(X86_64::RA) {
        None | Some(RegisterRule::Undefined) => return Some(Rule::of_kind(rule_kind::OUTERMOST)),
        Some(RegisterRule::Offset(-8)) => {}
        Some(_) => return None,
    }
    let slot = |register: Register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) if offset < 0 && offset % 8 == 0 => offset.unsigned_abs() / 8,
        _ => 0,
    };
    let (kind, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (rule_kind::SP, offset),
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (rule_kind::BP, offset),
        CfaRule::RegisterAndOffset { register: X86_64::RBX, offset } => (rule_kind::BX, offset),
        CfaRule::RegisterAndOffset { .. } => return None,
        CfaRule::Expression(expression) => {
            let mut steps = read(expression)?;
            match [steps.next().ok()??, steps.next().ok()??] {
                [Operation::RegisterOffset { register: X86_64::RBP, offset, .. }, Operation::Deref { .. }] => {
                    (rule_kind::REALIGNED, offset)
                }
                // A PLT entry is 16 bytes long, and has pushed one word once it is 11 bytes in.
                [
                    Operation::RegisterOffset { register: X86_64::RSP, offset: 8, .. },
                    Operation::RegisterOffset { register: X86_64::RA, .. },
                ] => (rule_kind::SP, if address % 16 >= 11 { 16 } else { 8 }),
                _ => return None,
            }
        }
    };
    let (bp_slot, bx_slot) = (slot(X86_64::RBP).try_into().ok()?, slot(X86_64::RBX).try_into().unwrap_or(0));
    Some(Rule { offset: offset.try_into().ok()?, bp_slot, bx_slot, kind })
}

/// For a Go function whose frame has this size. One that has a frame saves `bp` below its return address.
pub fn go_rule(frame_bytes: i32) -> Option<Rule> {
    let bp_slot = if frame_bytes > 0 { 2 } else { 0 };
    Some(Rule { offset: frame_bytes.checked_add(8)?, bp_slot, bx_slot: 0, kind: rule_kind::SP })
}

/// For one that has switched to another stack.
pub fn go_switch_rule(_frame_bytes: i32) -> Option<Rule> {
    Some(Rule { kind: rule_kind::SWITCHED, ..Rule::FRAME_POINTER })
}
