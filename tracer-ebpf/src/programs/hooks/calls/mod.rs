//! The system calls that change mappings, write to memory files, fill the kernel's buffers, or mark phases.

mod exits;
mod marks;
mod outcome;
pub mod quiet;
mod record;
mod vector;
