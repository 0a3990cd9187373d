//! The system calls that change mappings, write to memory files, or fill the kernel's buffers.

mod exits;
mod outcome;
pub mod quiet;
mod record;
