//! Call stacks, and the names of their frames.
//!
//! The files that names come from are hostile input, so a helper without rights reads them, under limits.

mod client;
pub mod helper;
mod namer;
mod perf_map;
mod plumbing;
mod protocol;
mod stack_table;

pub use namer::Namer;
pub use perf_map::PerfMap;
pub use stack_table::{StackTable, Stacks};
