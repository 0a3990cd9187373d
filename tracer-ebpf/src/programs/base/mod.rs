//! What every program stands on: helpers, settings, shared memory, the ring and buffers.

pub mod calls;
pub mod failure;
pub mod file;
pub mod kernel;
pub mod ring;
pub mod scratch;
pub mod shared;
pub mod totals;
pub mod vma;
pub mod window;
