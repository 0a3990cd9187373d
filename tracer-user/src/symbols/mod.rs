//! What tracer reads from the target's binaries: allocators, unwind rules and names.

mod allocator;
mod code_map;
mod debug_file;
mod demangle;
mod module;
mod names;
mod prologue;
mod stack_table;
mod survey;
mod unwind;

pub use allocator::ProbePoint;
pub use code_map::{Code, CodeMap, Location};
pub use module::{Library, Module, open_in_root, open_regular};
pub use stack_table::{Cut, StackTable};
