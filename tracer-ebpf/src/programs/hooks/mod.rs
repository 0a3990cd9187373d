//! The programs themselves.

mod adopt;
mod buffers;
mod calls;
mod charges;
mod errand;
mod faults;
mod heap;
mod lag;
mod large;
mod lifecycle;
mod memory_files;
mod meter;
mod resident;
