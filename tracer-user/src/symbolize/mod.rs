//! Call stacks, and the names of their frames.

mod debug_file;
mod demangle;
mod dwarf;
mod functions;
#[cfg(fuzzing)]
pub mod fuzzing;
mod names;
mod patience;
mod perf_map;
mod stack_table;

pub use perf_map::{GENERATED_CODE, PerfMap};
pub use stack_table::{Cut, StackTable, TOO_MANY_STACKS};
