//! Each change of an address space's counters, with the fault behind it.

use aya_ebpf::macros::{btf_tracepoint, map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::{BtfTracePointContext, RawTracePointContext};
use tracer_ebpf::call::Call;
use tracer_ebpf::record::{WriteFault, cause, class, counter, kind};

use super::lag;
use crate::arch::{Fault, UserRegisters};
use crate::base::calls::call;
use crate::base::kernel::{current, current_address, field, now, setting, unpreempted};
use crate::base::ring;
use crate::base::shared::Word;
use crate::stack::touch;
use crate::tree::level::{self, Origin};
use crate::tree::space::{self, Space};
use crate::tree::task;
use crate::tree::thread::{self, Thread, role};

/// The task whose change `rss_stat` has just sent, which its twin is to leave alone.
#[map]
static CHANGE_SENT: PerCpuArray<Word> = PerCpuArray::with_max_entries(1, 0);

/// For faults in user mode and in the kernel.
#[raw_tracepoint]
pub fn page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member() {
        let fault = Fault::of(&context);
        note_fault(thread, fault);
        if may_copy(thread, fault) {
            send_write(thread, touch::origin::<true>(thread));
            thread.pages_to_sample.set(thread.pages_to_sample.get().saturating_sub(1));
            // The walk can fault too.
            note_fault(thread, fault);
        }
    }
}

/// In its place, before Linux 6.2.
#[raw_tracepoint]
pub fn lagging_page_fault(context: RawTracePointContext) {
    if let Some(thread) = thread::member() {
        let fault = Fault::of(&context);
        let origin = lag::at_fault(thread, || note_fault(thread, fault));
        if let Some(origin) = origin.filter(|_| may_copy(thread, fault)) {
            send_write(thread, origin);
        }
    }
}

/// No counter changes when the kernel copies an anonymous page. The collector knows whether the page is shared.
#[inline(always)]
fn may_copy(thread: &Thread, fault: Fault) -> bool {
    let has_forked = || space::of(thread.mm.get()).is_some_and(|space| space.has_forked.get() != 0);
    fault.was_present && fault.is_write && space::LIVE.get() > 1 && has_forked()
}

#[inline(always)]
fn send_write(thread: &Thread, Origin { address, stack, .. }: Origin) {
    let time = now();
    ring::send(class::LEVELS, kind::WRITE_FAULT, 0, thread.space.get(), |header| WriteFault {
        header,
        time,
        address,
        stack,
    });
}

#[inline(always)]
fn note_fault(thread: &Thread, fault: Fault) {
    thread.fault.set(fault.address);
    thread.fault_in_kernel.set(fault.in_kernel.into());
    if !fault.was_present {
        level::send_hugetlb(thread.mm.get(), thread.space.get(), fault.address);
    }
}

#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat(context: BtfTracePointContext) {
    let Some(space) = space::of(context.arg(0)) else { return };
    unpreempted(|| {
        changed::<true>(space, context.arg::<u64>(1) as u8 % 4);
        if setting!(twins) != 0
            && let Some(sent) = CHANGE_SENT.get(0)
        {
            sent.set(current_address());
        }
    });
}

/// Nearly every change is made under a lock that rules preemption out, so the two are not both held up on one CPU.
/// Should this one mistake a change for unsent, it only repeats a level. It walks no stack, to load quickly.
#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat_twin(context: BtfTracePointContext) {
    let was_sent = CHANGE_SENT.get(0).is_some_and(|sent| sent.replace(0) == current_address());
    if !was_sent && let Some(space) = space::of(context.arg(0)) {
        unpreempted(|| changed::<false>(space, context.arg::<u64>(1) as u8 % 4));
    }
}

#[inline(always)]
fn changed<const WALKS: bool>(space: &Space, member: u8) {
    let thread = thread::member();
    let mut origin = if thread.is_some() { Origin::OTHER } else { meet_outsider(space) };
    let owner = thread.filter(|thread| thread.mm.get() == space.mm.get());
    if let Some(thread) = owner {
        // Before Linux 6.16 an exit is reported once the memory is gone, so the first page that goes stands in for that.
        if setting!(late_exit) != 0 && field!(space.mm.get(), mm_users, u32) == 0 && task::is_process_over() {
            task::send_exit(thread);
        }
        let syscall = UserRegisters::with_current(UserRegisters::syscall);
        if setting!(layout.task_own_counts) != 0 {
            origin = lag::find_origin(thread, space, member, syscall);
        } else if member != counter::SWAP && thread.is_in_fault(syscall) {
            origin = touch::origin::<WALKS>(thread);
        }
        // `exec` counts its arguments under no lock, so the thread can have changed its CPU on the way here.
        if origin.address == 0 && matches!(call(syscall as u32), Call::Exec(_)) {
            space.counter(member).forget();
        }
    }
    let rise = level::send(member, space, &origin) as u32;
    let Some(thread) = owner.filter(|_| member != counter::SWAP) else { return };
    if origin.address != 0 && rise != 0 {
        thread.fault.set(0);
        thread.pages_to_sample.set(thread.pages_to_sample.get().saturating_sub(rise));
    } else {
        thread.count_populated(member, rise);
    }
}

/// A task outside the tree changes a counter.
#[inline(always)]
fn meet_outsider(space: &Space) -> Origin {
    if field!(space.mm.get(), mm_users, u32) != 0 {
        return Origin::of(cause::OUTSIDE);
    }
    if let Some(outsider) = thread::enrol(current()) {
        outsider.mm.set(space.mm.get());
        outsider.role.set(role::UNDERTAKER);
    }
    Origin::OTHER
}
