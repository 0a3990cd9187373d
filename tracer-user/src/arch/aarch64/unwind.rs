//! Unwind rules for frames that DWARF or Go describes.

use gimli::{AArch64, CfaRule, OperationIter, Reader, RegisterRule, UnwindExpression, UnwindTableRow};
use tracer_ebpf::arch::{Rule, rule_kind};

/// It adds the instruction that says where a return address is signed.
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

fn words(bytes: i64) -> Option<u32> {
    u32::try_from(bytes / 8).ok().filter(|&words| bytes % 8 == 0 && words <= Rule::MOST)
}

/// The rule at an address, unless the row says more than a rule can. Only frames with SVE's registers have expressions.
pub fn rule_of_row<R: Reader<Offset = usize>>(
    row: &UnwindTableRow<usize>,
    _address: u64,
    _read: impl FnOnce(UnwindExpression<usize>) -> Option<OperationIter<R>>,
) -> Option<Rule> {
    if row.register(AArch64::X30) == Some(RegisterRule::Undefined) {
        return Some(Rule::of_kind(rule_kind::OUTERMOST));
    }
    let slot = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(RegisterRule::Offset(offset)) => words(offset.checked_neg()?),
        Some(_) => None,
    };
    let (kind, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: AArch64::SP, offset } => (rule_kind::SP, offset),
        CfaRule::RegisterAndOffset { register: AArch64::X29, offset } => (rule_kind::FP, offset),
        _ => return None,
    };
    Some(Rule { offset: words(offset)?, lr_slot: slot(AArch64::X30)?, fp_slot: slot(AArch64::X29).unwrap_or(0), kind })
}

/// For a Go function whose frame has this size. One that has a frame saves lr at its bottom, and fp just below that.
pub fn go_rule(frame_bytes: i32) -> Option<Rule> {
    let fp_slot = if frame_bytes > 0 { words(i64::from(frame_bytes) + 8)? } else { 0 };
    let offset = words(frame_bytes.into())?;
    Some(Rule { offset, lr_slot: offset, fp_slot, kind: rule_kind::SP })
}

/// For one that has switched to another stack.
pub fn go_switch_rule(frame_bytes: i32) -> Option<Rule> {
    go_rule(frame_bytes).map(|rule| Rule { offset: rule.fp_slot, kind: rule_kind::SWITCHED, ..rule })
}
