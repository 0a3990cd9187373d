//! The kernel's return probes, which replace return addresses on a thread's stack by that of a trampoline.

use tracer_ebpf::state::{MAX_RETURNS, Return, Returns};

use crate::kernel::{Visit, current, field, repeat, setting};
use crate::tree::{HeapCall, Thread};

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

/// Where the thread's allocator call will return to.
#[inline(always)]
pub fn return_address(thread: &mut Thread) -> u64 {
    if thread.call.return_address == 0 {
        repeat(MAX_PENDING_RETURNS, find_return, &mut (innermost(current()), &mut thread.call));
    }
    thread.call.return_address
}

extern "C" fn find_return(_: u64, (pending, call): &mut (u64, &mut HeapCall)) -> u64 {
    if field!(*pending, return_sp) == call.sp {
        call.return_address = field!(*pending, return_address);
        return 1;
    }
    *pending = field!(*pending, return_next);
    u64::from(*pending == 0)
}

/// The collector runs it for one thread, which ptrace has stopped.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn read_returns(visit: &Visit) -> i32 {
    let task = visit.task;
    if task == 0 {
        return 0;
    }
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
    visit.answer(&returns);
    0
}
