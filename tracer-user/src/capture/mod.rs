//! Producing the events that describe a target: what both backends share, and then each backend.

mod allowance;
mod backend;
mod choice;
pub mod ebpf;
mod files;
mod notes;
mod options;
pub mod ptrace;
mod python;
mod syscall;

pub use backend::Backend;
pub use choice::open;
pub use notes::Notes;
pub use options::{BackendChoice, Options};
