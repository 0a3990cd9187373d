//! Page faults: the address and the stack behind the next change of a counter, and the writes that copy a page.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::record::{WriteFault, class, kind};

use super::lag;
use crate::arch::Fault;
use crate::base::kernel::{current, field, now};
use crate::base::ring;
use crate::stack::touch;
use crate::tree::thread::{self, Thread};
use crate::tree::{level, space};

/// For faults in user mode and in the kernel.
#[raw_tracepoint]
pub fn page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member().filter(|_| is_served(&context)) {
        thread.fault_stack.set(touch::stack(thread, Fault::of(&context).address));
        note(thread, Fault::of(&context));
    }
}

/// In its place, before Linux 6.2.
#[raw_tracepoint]
pub fn lagging_page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member().filter(|thread| is_served(&context) && lag::before_fault(thread)) {
        thread.fault_stack.set(touch::stack(thread, Fault::of(&context).address));
        note(thread, Fault::of(&context));
        lag::await_count(thread);
    }
}

/// The kernel only tries some accesses, as it does those of these programs.
#[inline(always)]
fn is_served(context: &RawTracePointContext) -> bool {
    !Fault::of(context).in_kernel || field!(current(), task_faults_disabled, u32) == 0
}

#[inline(always)]
fn note(thread: &Thread, fault: Fault) {
    thread.fault.set(fault.address);
    thread.fault_in_kernel.set(fault.in_kernel.into());
    thread.awaits_page.set((!fault.was_present).into());
    if !fault.was_present {
        level::send_hugetlb(thread.mm.get(), thread.space.get(), fault.address);
    } else if fault.is_write && may_share_pages(thread) {
        // No counter changes when the kernel copies an anonymous page. The collector knows whether the page is shared.
        let time = now();
        ring::send(class::LEVELS, kind::WRITE_FAULT, 0, thread.space.get(), |header| WriteFault {
            header,
            time,
            address: thread.fault.get(),
            stack: thread.fault_stack.get(),
        });
        thread.count_touched(1);
    }
}

#[inline(always)]
fn may_share_pages(thread: &Thread) -> bool {
    space::LIVE.get() > 1 && space::at_address(thread.mm.get()).is_some_and(|space| space.has_forked.get() != 0)
}
