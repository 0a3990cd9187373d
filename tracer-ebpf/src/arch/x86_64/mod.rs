//! x86-64

mod calls;
mod unwind;

pub use calls::{CALL_NUMBERS, CLOSE, call};
pub use unwind::{Registers, Rule, rule_kind};

/// The sizes that a kernel can give its pages, smallest first.
pub const PAGE_SIZES: &[u64] = &[4 << 10];
/// Of an address in user space, unless a program asks for more.
pub const ADDRESS_BITS: u32 = 47;
/// What a call pushes.
pub const RETURN_ADDRESS_BYTES: u64 = 8;
/// Whether other CPUs see one CPU's stores in their order, and whether its loads keep theirs.
pub const KEEPS_ORDER: bool = true;
/// Whether a program sets its thread pointer without the kernel, whose copy is then stale until the thread leaves its CPU.
pub const THREAD_POINTER_LAGS: bool = false;
/// Whether an address space can have the serial number of one that has just ended.
pub const SERIALS_REPEAT: bool = false;

/// The address that a pointer to data stands for.
#[inline(always)]
pub const fn untagged(pointer: u64) -> u64 {
    pointer
}

/// Whether a thread with this thread pointer has this `pthread_self()`.
#[inline(always)]
pub const fn is_same_thread(thread_pointer: u64, pthread: u64) -> bool {
    thread_pointer == pthread
}
