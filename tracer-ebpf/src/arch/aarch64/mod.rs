//! arm64

mod calls;
mod stores;
mod unwind;

pub use calls::{CALL_NUMBERS, CLOSE, call};
pub use stores::is_load;
pub use unwind::{Registers, Rule, rule_kind};

/// The sizes that a kernel can give its pages, smallest first.
pub const PAGE_SIZES: &[u64] = &[4 << 10, 16 << 10, 64 << 10];
/// The most of an address in user space, unless a program asks for more.
pub const ADDRESS_BITS: u32 = 48;
/// A call pushes nothing, and leaves its return address in the link register.
pub const RETURN_ADDRESS_BYTES: u64 = 0;
/// Whether other CPUs see one CPU's stores in their order, and whether its loads keep theirs.
pub const KEEPS_ORDER: bool = false;
/// Whether a program sets its thread pointer without the kernel, whose copy is then stale until the thread leaves its CPU.
pub const THREAD_POINTER_LAGS: bool = true;
/// Whether an address space can have the serial number of one that has just ended.
pub const SERIALS_REPEAT: bool = true;

/// The address that a pointer to data stands for. The processor ignores its top byte. A small negative number stays itself.
#[inline(always)]
pub const fn untagged(pointer: u64) -> u64 {
    ((pointer << 8) as i64 >> 8) as u64
}

/// Whether a thread with this thread pointer has this `pthread_self()`.
///
/// A thread's record ends at its thread pointer. glibc's has nearly 2 KiB, so the next one's start is twice as far away.
#[inline(always)]
pub const fn is_same_thread(thread_pointer: u64, pthread: u64) -> bool {
    thread_pointer.wrapping_sub(pthread) < 3 << 10
}
