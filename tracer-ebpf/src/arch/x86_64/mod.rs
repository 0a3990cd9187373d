//! x86-64

mod calls;
mod unwind;

pub use calls::{CALL_NUMBERS, CLOSE, call};
pub use unwind::{Registers, Rule, Saved, inside_call, rule_kind};

pub const PAGE: u64 = 4096;
/// Of an address in user space, unless a program asks for more.
pub const ADDRESS_BITS: u32 = 47;
