//! Reading arm64 machine code.

mod flows;
mod instruction;
mod large_path;
mod prologue;

pub use flows::flows;
pub use instruction::LONGEST_INSTRUCTION;
pub use large_path::{first_argument_at, large_branch};
pub use prologue::{cheapest_probe, starts_with_call};
