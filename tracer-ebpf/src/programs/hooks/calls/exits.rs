//! Calls as they return.
//!
//! The arguments are still in the registers then, and a second tracepoint would double what every process on the
//! machine pays for each call.

use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use tracer_ebpf::call::Call;
use tracer_ebpf::record::class;

use super::record::{self, is_first_twin, written_descriptor};
use super::{marks, vector};
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::{PASS_ON, record_word, setting, unpreempted};
use crate::base::totals::INODES_MADE;
use crate::hooks::{buffers, lag, memory_files};
use crate::stack::capture::{SELDOM, capture};
use crate::tree::thread::{self, Thread};
use crate::tree::{returns, space};

#[btf_tracepoint(function = "sys_exit")]
pub fn sys_exit(context: BtfTracePointContext) {
    // SAFETY: the tracepoint's first argument is the task's registers.
    let user = unsafe { &*(context.arg::<u64>(0) as *const UserRegisters) };
    if let Some(thread) = concerned(user.syscall() as u32) {
        unpreempted(|| returned(thread, user, context.arg(1), 0));
    }
}

#[tracepoint]
pub fn sys_exit_twin(context: TracePointContext) -> u32 {
    if let Some(thread) = concerned(record_word(&context, 1)) {
        UserRegisters::with_current(|user| returned(thread, user, record_word(&context, 2), 1));
    }
    PASS_ON
}

/// The current thread, if it is traced and the call can matter.
#[inline(always)]
fn concerned(number: u32) -> Option<&'static Thread> {
    let call = call(number);
    if !call.moves_data()
        && !call.changes_mappings()
        && !matches!(call, Call::Fallocate | Call::Open(_) | Call::MakeNode | Call::Access { .. })
    {
        return None;
    }
    let thread = thread::member();
    // What the other calls tell is approximate on such a kernel anyway.
    if thread.is_none() && call.changes_mappings() {
        thread::note_if_hidden(class::MAPPINGS, space::is_current_traced);
    }
    thread
}

/// Values of [`Thread::plan`].
mod plan {
    /// The other twin has handled the call.
    pub const NOTHING: u64 = 0;
    pub const FORGET: u64 = 1;
    pub const COUNT: u64 = 2;
    pub const SEND: u64 = 3;
    pub const SEND_WITH_STACK: u64 = 4;
}

/// The verifier checks the walk of the stack anew for each set of facts that it has learnt on the way there. So all that
/// depends on the call is in functions of its own, whose verdict passes through memory, where the verifier loses track.
#[inline(always)]
fn returned(thread: &Thread, user: &UserRegisters, result: u64, twin: u64) {
    lag::at_call(thread, true);
    make_plan(thread, user, result, twin);
    let stack = if thread.plan.get() == plan::SEND_WITH_STACK { capture::<SELDOM>(thread) } else { 0 };
    follow_plan(thread, user, result, stack);
}

#[inline(never)]
fn make_plan(thread: &Thread, user: &UserRegisters, result: u64, twin: u64) {
    if setting!(twins) != 0 && !is_first_twin(thread, user, result, twin) {
        return thread.plan.set(plan::NOTHING);
    }
    thread.forget_other_calls_pages();
    // A lock that fails at the end of a file keeps the pages up to there.
    let has_locked = || thread.has_populated() && matches!(call(user.syscall() as u32), Call::Mlock | Call::Mlock2);
    if user.is_compat() {
        return thread.plan.set(plan::FORGET);
    }
    if result > -4096i64 as u64 && !has_locked() {
        marks::send_if_mark(thread, user);
        return thread.plan.set(plan::FORGET);
    }
    let is_news = match written_descriptor(user) {
        Some(descriptor) => memory_files::has_changed(descriptor),
        None => call(user.syscall() as u32).changes_mappings() || thread.has_populated(),
    };
    if !is_news {
        return thread.plan.set(plan::COUNT);
    }
    let needs_stack = thread.has_populated() || call(user.syscall() as u32).needs_stack();
    thread.plan.set(if needs_stack { plan::SEND_WITH_STACK } else { plan::SEND });
    if thread.is_in_allocator() {
        returns::return_address(thread);
    }
}

#[inline(never)]
fn follow_plan(thread: &Thread, user: &UserRegisters, result: u64, stack: u64) {
    if thread.plan.get() >= plan::SEND && call(user.syscall() as u32) == Call::ReadVector {
        vector::send(thread, user, result, stack);
    } else if thread.plan.get() >= plan::SEND {
        record::send(thread, user, result, stack, 0);
    }
    if thread.plan.get() >= plan::COUNT {
        count(thread, user, result);
    }
    if thread.plan.get() >= plan::FORGET {
        thread.forget_call();
    }
}

#[inline(never)]
fn count(thread: &Thread, user: &UserRegisters, result: u64) {
    let call = call(user.syscall() as u32);
    if call.moves_data() {
        buffers::note_traffic(thread, result);
    } else if call.makes_inode(user.syscall_argument::<1>(), user.syscall_argument::<2>()) {
        INODES_MADE.add(1);
    }
}
