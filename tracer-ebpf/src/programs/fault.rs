//! The page fault that a thread is handling.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::record::cause;

use crate::kernel::UserRegisters;
use crate::resident::{self, Origin};
use crate::touch;
use crate::tree::{self, Thread};

/// Bits of x86's error code.
const PAGE_PRESENT: u64 = 1;
const IN_USER_MODE: u64 = 4;

/// For `page_fault_user` and `page_fault_kernel`.
#[raw_tracepoint]
pub fn page_fault(context: RawTracePointContext) {
    if let Some(thread) = tree::member() {
        note(thread, &context);
    }
}

#[inline(always)]
pub fn note(thread: &mut Thread, context: &RawTracePointContext) {
    let (address, error): (u64, u64) = (context.arg(0), context.arg(2));
    (thread.fault, thread.fault_in_kernel) = (address, u32::from(error & IN_USER_MODE == 0));
    if error & PAGE_PRESENT == 0 {
        resident::send_hugetlb(thread.mm, thread.space, address);
    }
}

#[inline(always)]
pub fn origin<const WALKS: bool>(thread: &mut Thread, user: &UserRegisters) -> Origin {
    let cause = if thread.is_in_allocator() { cause::FAULT_IN_ALLOCATOR } else { cause::FAULT };
    // The address first: a walk can fault on an absent page, which overwrites it.
    Origin { cause: cause.into(), address: thread.fault, stack: touch::stack::<WALKS>(thread, user) }
}
