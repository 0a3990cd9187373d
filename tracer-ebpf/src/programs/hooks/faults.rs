//! Page faults: the address and the stack behind the next change of a counter, and the writes that copy a page.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::record::{WriteFault, class, kind};

use super::lag;
use crate::arch::Fault;
use crate::base::kernel::now;
use crate::base::ring;
use crate::stack::touch;
use crate::tree::thread::{self, Thread};
use crate::tree::{charge, level, space};

/// For faults in user mode and in the kernel.
#[raw_tracepoint]
pub fn page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member().filter(|_| Fault::of(&context).is_served()) {
        thread.fault_stack.set(touch::stack(thread, Fault::of(&context).address));
        note(thread, Fault::of(&context));
    }
}

/// In its place, before Linux 6.2.
#[raw_tracepoint]
pub fn lagging_page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member().filter(|thread| Fault::of(&context).is_served() && lag::before_fault(thread))
    {
        thread.fault_stack.set(touch::stack(thread, Fault::of(&context).address));
        note(thread, Fault::of(&context));
        lag::await_count(thread);
    }
}

/// Where a fault does not say whether its page was present, its end does: no counter has risen for it.
#[raw_tracepoint]
pub fn fault_served(context: RawTracePointContext) {
    let fault = Fault::of(&context);
    let Some(thread) = thread::member().filter(|_| fault.was_present().is_none()) else { return };
    level::send_hugetlb(thread.mm.get(), thread.space.get(), 0);
    if thread.awaits_page.replace(0) != 0 && thread.fault.get() == fault.address && !lag::has_new_page(thread) {
        note_access(thread, fault);
    }
    thread.fault.set(0);
    charge::send_held(thread);
}

#[inline(always)]
fn note(thread: &Thread, fault: Fault) {
    thread.fault.set(fault.address);
    thread.fault_in_kernel.set(fault.in_kernel.into());
    thread.awaits_page.set((fault.was_present() != Some(true)).into());
    match fault.was_present() {
        Some(false) => level::send_hugetlb(thread.mm.get(), thread.space.get(), fault.address),
        Some(true) => note_access(thread, fault),
        None => {}
    }
}

/// No counter changes when the kernel copies an anonymous page. The collector knows whether the page is shared.
#[inline(always)]
fn note_access(thread: &Thread, fault: Fault) {
    if fault.is_write() && may_share_pages(thread) {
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
