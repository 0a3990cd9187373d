//! What tracer reads from the target's binaries: allocators, unwind rules and names.

mod allocator;
mod binary;
mod catalogue;
mod code_map;
mod debug_file;
mod demangle;
mod dwarf;
mod flow;
mod functions;
#[cfg(fuzzing)]
pub mod fuzzing;
mod go;
mod limits;
mod module;
mod names;
mod patience;
mod perf_map;
mod prologue;
mod python;
mod root;
#[cfg(any(test, fuzzing))]
mod sample;
mod stack_table;
mod survey;
#[cfg(test)]
mod tests;
mod unwind;

pub use allocator::{ProbePoint, Probes};
pub use binary::NotCode;
pub use catalogue::OwnFunction;
pub use code_map::{Code, CodeMap, Location};
pub use module::{Library, Module};
pub use perf_map::{GENERATED_CODE, PerfMap};
pub use python::{Python, PythonCode};
pub use root::{Root, open_in_root, open_regular};
pub use stack_table::{Cut, StackTable, TOO_MANY_STACKS};
