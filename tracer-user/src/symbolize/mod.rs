//! Call stacks, and the names of their frames.
//!
//! The files that names come from are hostile input, so a helper without rights reads them, under limits.

mod client;
mod debuginfod;
pub mod helper;
mod later;
mod namer;
mod offsets;
mod perf_map;
mod plumbing;
mod protocol;
mod stack_table;

pub use later::{Downloads, Renamed, Renamer};
pub use namer::Namer;
pub use offsets::keep_offsets;
pub use perf_map::PerfMap;
pub use stack_table::{StackTable, Stacks};
