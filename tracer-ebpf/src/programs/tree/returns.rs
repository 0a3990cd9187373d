//! The kernel's return probes, which replace return addresses on a thread's stack by that of a trampoline.

use tracer_ebpf::state::{MAX_RETURNS, Return, Returns};

use super::thread::{HeapCall, Thread};
use crate::base::kernel::{current, field, repeat, setting};

/// The kernel's own limit.
const MAX_PENDING_RETURNS: u32 = 64;

/// 0 until the address space has hit a probe.
#[inline(always)]
pub fn trampoline(mm: u64) -> u64 {
    let area = if setting!(heap) == 0 { 0 } else { field!(mm, mm_probe_area) };
    if area == 0 { 0 } else { field!(area, probe_area_address) }
}

#[inline(always)]
fn innermost(task: u64) -> u64 {
    let probes = field!(task, task_uprobes);
    if probes == 0 { 0 } else { field!(probes, uprobes_returns) }
}

/// The address of the current thread's next pending return, outwards. `latest` starts as 0.
#[inline(always)]
pub fn take_next(latest: &mut u64) -> u64 {
    *latest = if *latest == 0 { innermost(current()) } else { field!(*latest, return_next) };
    field!(*latest, return_address)
}

/// Where the thread's allocator call will return to.
#[inline(always)]
pub fn return_address(thread: &Thread) -> u64 {
    if thread.call.return_address.get() == 0 {
        repeat(MAX_PENDING_RETURNS, find_return, &mut (innermost(current()), &thread.call));
    }
    thread.call.return_address.get()
}

extern "C" fn find_return(_: u64, (pending, call): &mut (u64, &HeapCall)) -> u64 {
    if field!(*pending, return_sp) == call.sp.get() {
        call.return_address.set(field!(*pending, return_address));
        return 1;
    }
    *pending = field!(*pending, return_next);
    u64::from(*pending == 0)
}

#[inline(always)]
pub fn of(task: u64) -> Returns {
    let mut returns = Returns {
        trampoline: trampoline(field!(task, task_mm)),
        signal_stack: field!(task, task_signal_stack),
        signal_stack_bytes: field!(task, task_signal_stack_size),
        pending: [Return { slot: 0, address: 0 }; MAX_RETURNS],
    };
    let mut next = innermost(task);
    for entry in &mut returns.pending {
        if next == 0 {
            break;
        }
        *entry = Return { slot: field!(next, return_sp), address: field!(next, return_address) };
        next = field!(next, return_next);
    }
    returns
}
