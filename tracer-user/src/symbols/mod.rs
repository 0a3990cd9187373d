//! What tracer reads from the target's binaries: allocators, unwind rules and names.

mod allocator;
mod code_map;
mod debug_file;
mod demangle;
mod flow;
mod go;
mod module;
mod names;
mod perf_map;
mod prologue;
mod python;
mod stack_table;
mod survey;
mod unwind;

pub use allocator::{OwnFunction, ProbePoint, Probes};
pub use code_map::{Code, CodeMap, Location};
pub use module::{Library, Module, NotCode, open_in_root, open_regular};
pub use perf_map::{GENERATED_CODE, PerfMap};
pub use python::{Python, PythonCode};
pub use stack_table::{Cut, StackTable};
