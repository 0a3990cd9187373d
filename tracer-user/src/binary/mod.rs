//! Reading one of the target's ELF files: allocators, places for probes, unwind rules and runtimes.

mod allocator;
mod catalogue;
mod code_map;
pub mod elf;
mod embedded;
mod flow;
pub mod go;
mod large_path;
pub mod limits;
mod module;
mod python;
#[cfg(any(test, fuzzing))]
pub mod sample;
mod survey;
#[cfg(test)]
mod tests;
mod unwind;

pub use allocator::{ProbePoint, Probes};
pub use catalogue::OwnFunction;
pub use code_map::{Code, CodeMap, Location};
pub use module::{Library, Module};
pub use python::{Python, PythonCode, Version as PythonVersion};
