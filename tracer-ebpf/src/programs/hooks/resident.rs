//! Each change of an address space's counters, with the fault behind it.

use aya_ebpf::macros::{btf_tracepoint, map};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::call::Call;
use tracer_ebpf::record::{Level, cause, counter};

use super::calls::quiet;
use super::lag;
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::{current, current_address, field, setting, unpreempted};
use crate::base::shared::Word;
use crate::tree::level::{self, Origin};
use crate::tree::space::{self, Space};
use crate::tree::thread::{self, Thread, role};
use crate::tree::{charge, keeper, run, task};

/// The task whose change `rss_stat` has just sent, which its twin is to leave alone.
#[map]
static CHANGE_SENT: PerCpuArray<Word> = PerCpuArray::with_max_entries(1, 0);

#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat(context: BtfTracePointContext) {
    let Some(space) = space::at_address(context.arg(0)) else { return };
    unpreempted(|| {
        changed(space, context.arg::<u64>(1) as u8 % 4);
        if setting!(twins) != 0
            && let Some(sent) = CHANGE_SENT.get(0)
        {
            sent.set(current_address());
        }
    });
}

/// Nearly every change is made under a lock that rules preemption out, so the two are not both held up on one CPU.
/// Should this one mistake a change for unsent, it only repeats a level.
#[btf_tracepoint(function = "rss_stat")]
pub fn rss_stat_twin(context: BtfTracePointContext) {
    let was_sent = CHANGE_SENT.get(0).is_some_and(|sent| sent.replace(0) == current_address());
    if !was_sent && let Some(space) = space::at_address(context.arg(0)) {
        unpreempted(|| changed(space, context.arg::<u64>(1) as u8 % 4));
    }
}

#[inline(always)]
fn changed(space: &Space, member: u8) {
    let cause = match thread::member() {
        Some(thread) if thread.space.get() == space.id() && thread.mm.get() == space.mm.get() => {
            return changed_by_owner(thread, space, member);
        }
        _ if !space.is_present() => return,
        Some(thread) => {
            charge::send_held(thread);
            cause::OTHER
        }
        None => meet_outsider(space),
    };
    level::send_alone(member, space, cause);
}

#[inline(always)]
fn changed_by_owner(thread: &Thread, space: &Space, member: u8) {
    let syscall = UserRegisters::with_current(UserRegisters::syscall);
    let is_lagging = setting!(layout.task_own_counts) != 0;
    let is_fault = !is_lagging && member != counter::SWAP && thread.is_in_fault(syscall);
    if member == counter::ANON {
        thread.awaits_page.set(0);
    }
    if is_fault && member == counter::ANON {
        let held = thread.held_charge.get();
        if held >= 0 && run::extend(&thread.run, space, Origin::of_fault(thread), held != 0) {
            thread.held_charge.set(0);
            return end_fault(thread, 1);
        }
    } else {
        // Before Linux 6.16 an exit is reported once the memory is gone, so the first page that goes stands in for that.
        if setting!(late_exit) != 0 && field!(space.mm.get(), mm_users, u32) == 0 && task::is_process_over() {
            task::send_exit(thread);
        }
        // `exec` counts its arguments under no lock, so the thread can have changed its CPU on the way here.
        if matches!(call(syscall as u32), Call::Exec(_)) {
            space.counter(member).forget();
        }
        if setting!(quiet) != 0 {
            quiet::note_advice(thread, space);
        }
    }
    let origin = if is_lagging {
        lag::find_origin(thread, space, member, syscall)
    } else {
        Origin::of_fault(thread).only_if(is_fault)
    };
    send(thread, space, member, origin);
    if setting!(quiet) != 0 && origin.address == 0 {
        quiet::finish_advice(thread, space);
    }
}

/// It has a frame of its own, since Linux 6.1 allows little room for those of one chain of calls.
#[inline(never)]
fn send(thread: &Thread, space: &Space, member: u8, origin: Origin) {
    let is_anon_fault = member == counter::ANON && origin.address != 0 && setting!(layout.task_own_counts) == 0;
    if !is_anon_fault || thread.held_charge.get() != 1 {
        charge::send_held(thread);
    }
    let (rise, is_sent) = level::send(member, space, origin, |record| {
        let record = Level { is_charged: thread.held_charge.replace(0) as u8, ..record };
        if is_anon_fault { run::open(&thread.run, origin, record) } else { record }
    });
    if !is_sent {
        charge::send_held(thread);
    }
    if origin.address != 0 && rise != 0 {
        end_fault(thread, rise as u32);
    } else {
        thread.count_populated(member, rise as u32);
    }
}

#[inline(always)]
fn end_fault(thread: &Thread, pages: u32) {
    thread.fault.set(0);
    thread.count_touched(pages);
}

/// A task outside the tree changes a counter. Returns the cause.
#[inline(always)]
fn meet_outsider(space: &Space) -> u16 {
    if field!(space.mm.get(), mm_users, u32) != 0 {
        keeper::recognise();
        return if keeper::is_removing_probes() { cause::OTHER } else { cause::OUTSIDE };
    }
    if let Some(outsider) = thread::enrol(current()) {
        outsider.mm.set(space.mm.get());
        outsider.role.set(role::UNDERTAKER);
    }
    cause::OTHER
}
