//! The system calls that change mappings, write to memory files, or fill the kernel's buffers.
//!
//! Only their exit is traced. The arguments are still in the registers then, and a second tracepoint would double
//! what every process on the machine pays for each call.

use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use tracer_ebpf::call::Call;
use tracer_ebpf::record::{self, call_flag, class, kind};
use tracer_ebpf::state::PAUSE_SIGNALS;

use super::{buffers, lag, memory_files};
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::failure::{self, Failure};
use crate::base::kernel::{
    Found, PASS_ON, at, current, field, find_vma, mix, now, read, record_word, setting, signal_current_thread,
    unpreempted,
};
use crate::base::totals::{HEAP_OFF, HUGETLB_SEEN, INODES_MADE, lose};
use crate::base::{file, ring};
use crate::stack::capture::{SELDOM, capture};
use crate::stack::rules;
use crate::tree::thread::{self, Thread};
use crate::tree::{level, returns, space, task};

const PROT_EXEC: u64 = 4;
const MAP_ANONYMOUS: u64 = 0x20;
const MAP_HUGETLB: u64 = 0x4_0000;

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
    if let Some(thread) = concerned(record_word(&context, 1) as u32) {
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
        && !matches!(call, Call::Fallocate | Call::Open(_) | Call::MakeNode)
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

/// `twin` is 0 or 1. Either can come first, since perf's place in the order is set by whichever tool used it first.
#[inline(always)]
fn is_first_twin(thread: &Thread, user: &UserRegisters, result: u64, twin: u64) -> bool {
    let [first, second, third, ..] = user.syscall_arguments();
    let call = [first, second, third, result].into_iter().fold(user.syscall() as u64, mix) << 2 | 2;
    let is_first = thread.handled_call.get() != call | (twin ^ 1);
    thread.handled_call.set(if is_first { call | twin } else { 0 });
    is_first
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
    // A lock that fails at the end of a file keeps the pages up to there.
    let has_locked = || has_populated(thread) && matches!(call(user.syscall() as u32), Call::Mlock | Call::Mlock2);
    if (result > -4096i64 as u64 && !has_locked()) || user.is_compat() {
        return thread.plan.set(plan::FORGET);
    }
    let is_news = match written_descriptor(user) {
        Some(descriptor) => memory_files::has_changed(descriptor),
        None => call(user.syscall() as u32).changes_mappings() || has_populated(thread),
    };
    if !is_news {
        return thread.plan.set(plan::COUNT);
    }
    let needs_stack = has_populated(thread) || call(user.syscall() as u32).needs_stack();
    thread.plan.set(if needs_stack { plan::SEND_WITH_STACK } else { plan::SEND });
    if thread.is_in_allocator() {
        returns::return_address(thread);
    }
}

#[inline(never)]
fn follow_plan(thread: &Thread, user: &UserRegisters, result: u64, stack: u64) {
    if thread.plan.get() >= plan::SEND {
        send_call(thread, user, result, stack);
    }
    if thread.plan.get() >= plan::COUNT {
        count(thread, user, result);
    }
    if thread.plan.get() >= plan::FORGET {
        thread.fault.set(0);
        thread.awaits_page.set(0);
        thread.populated_anon.set(0);
        thread.populated_backed.set(0);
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

#[inline(always)]
fn written_descriptor(user: &UserRegisters) -> Option<u64> {
    let (first, third) = (user.syscall_argument::<0>(), user.syscall_argument::<2>());
    call(user.syscall() as u32).written_descriptor().map(|index| if index == 0 { first } else { third })
}

#[inline(always)]
fn has_populated(thread: &Thread) -> bool {
    thread.populated_anon.get() | thread.populated_backed.get() != 0
}

#[inline(never)]
fn send_call(thread: &Thread, user: &UserRegisters, result: u64, stack: u64) {
    let (mut file, mut length, mut code) = (0, 0, false);
    match call(user.syscall() as u32) {
        Call::Mmap => {
            code = user.syscall_argument::<2>() & PROT_EXEC != 0;
            if user.syscall_argument::<3>() & MAP_ANONYMOUS == 0 {
                file = file::of_descriptor(user.syscall_argument::<4>());
            } else if user.syscall_argument::<3>() & MAP_HUGETLB != 0 {
                HUGETLB_SEEN.set(1);
            }
        }
        Call::Shmat => {
            let mut segment = [0; 2];
            if !matches!(find_vma(result, describe_segment, &mut segment), Found::Yes) {
                return lose(class::MAPPINGS, Failure::SegmentNotFound);
            }
            [file, length] = segment;
        }
        _ => file = written_descriptor(user).map_or(0, file::of_descriptor),
    }
    let (open, file) = (file, file::announce(file, code));
    let (time, file_pages) = (now(), if file == 0 { None } else { memory_files::follow(open, file) });
    let new_code = code && file != 0;
    let flags = (u8::from(thread.is_in_allocator()) * call_flag::BY_ALLOCATOR)
        | (u8::from(file_pages.is_some()) * call_flag::FOLLOWS_FILE)
        | (u8::from(new_code && HEAP_OFF.get() == 0 && task::is_held() && pause()) * call_flag::PAUSED);
    ring::send(class::MAPPINGS, kind::CALL, flags, thread.space.get(), |header| record::Call {
        header,
        time,
        number: user.syscall() as u64,
        arguments: user.syscall_arguments(),
        result,
        file,
        length,
        file_pages: file_pages.unwrap_or(0),
        stack,
        populated_anon: thread.populated_anon.get(),
        populated_backed: thread.populated_backed.get(),
    });
    if new_code {
        rules::code_changed(thread.space.get());
        ring::wake();
    }
    level::send_hugetlb(thread.mm.get(), thread.space.get(), 0);
}

/// Stops a held thread before it can run the code that it has mapped, with a signal that it cannot notice.
#[inline(always)]
fn pause() -> bool {
    const IGNORED: u64 = 1;
    let (blocked, actions) = (field!(current(), task_blocked), at!(field!(current(), task_handlers), handlers_actions));
    let handler = |signal: u32| read::<u64>(actions + u64::from((signal - 1) * setting!(layout.action_size)));
    let unnoticed =
        PAUSE_SIGNALS.into_iter().find(|&signal| blocked >> (signal - 1) & 1 == 0 && handler(signal) <= IGNORED);
    failure::unless(unnoticed.is_some_and(signal_current_thread), Failure::NotPaused)
}

extern "C" fn describe_segment(_task: u64, vma: u64, segment: &mut [u64; 2]) -> u64 {
    *segment = [field!(vma, vma_file), field!(vma, vma_end) - field!(vma, vma_start)];
    0
}
