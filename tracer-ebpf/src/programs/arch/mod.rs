//! All that the programs know of the processor. Each architecture has a file with the same items.

#[cfg_attr(feature = "x86_64", path = "x86_64.rs")]
#[cfg_attr(feature = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::*;

use crate::base::kernel::saved_registers;

impl UserRegisters {
    /// Lends the registers with which the current task entered the kernel.
    #[inline(always)]
    pub fn with_current<R>(work: impl FnOnce(&Self) -> R) -> R {
        // SAFETY: every task has them on its kernel stack, and nothing changes them while a program runs on that task.
        work(unsafe { &*(saved_registers() as *const Self) })
    }
}
