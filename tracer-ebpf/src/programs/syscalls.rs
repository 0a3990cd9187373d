//! The system calls that change mappings.
//!
//! Only their exit is traced. The arguments are still in the registers then, and a second tracepoint would double
//! what every process on the machine pays for each call.

use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use tracer_ebpf::record::syscall::*;
use tracer_ebpf::record::{Call, call_flag, class, kind};
use tracer_ebpf::state::PAUSE_SIGNALS;

use crate::kernel::{
    Found, PASS_ON, UserRegisters, at, current, field, find_vma, load, mix, now, read, record_word, setting,
    signal_current_thread, totals, unpreempted,
};
use crate::tree::{self, Thread};
use crate::{charge, file, lifecycle, resident, returns, ring, rules, stack};

const PROT_EXEC: u64 = 4;
const MAP_ANONYMOUS: u64 = 0x20;
const MAP_HUGETLB: u64 = 0x4_0000;

#[btf_tracepoint(function = "sys_exit")]
pub fn sys_exit(context: BtfTracePointContext) {
    // SAFETY: the tracepoint's first argument is the task's registers.
    let user = unsafe { &*(context.arg::<u64>(0) as *const UserRegisters) };
    if let Some(thread) = concerned(user.syscall as u32) {
        unpreempted(|| returned(thread, user, context.arg(1), 0));
    }
}

#[tracepoint]
pub fn sys_exit_twin(context: TracePointContext) -> u32 {
    if let Some(thread) = concerned(record_word(&context, 1) as u32) {
        returned(thread, UserRegisters::current(), record_word(&context, 2), 1);
    }
    PASS_ON
}

#[inline(always)]
fn changes_mappings(number: u32) -> bool {
    matches!(number, MMAP | MPROTECT | MUNMAP | BRK | MREMAP | MADVISE | SHMAT | SHMDT | PKEY_MPROTECT)
}

/// The current thread, if it is traced and the call can matter.
#[inline(always)]
fn concerned(number: u32) -> Option<&'static mut Thread> {
    let may_populate = matches!(number, READ | PREAD | MLOCK | MLOCK2 | MLOCKALL);
    if written_descriptor(number).is_some() || changes_mappings(number) || may_populate { tree::member() } else { None }
}

/// `twin` is 0 or 1. Either can come first, since perf's place in the order is set by whichever tool used it first.
#[inline(always)]
fn is_first_twin(thread: &mut Thread, user: &UserRegisters, result: u64, twin: u64) -> bool {
    let call = mix(mix(mix(mix(user.syscall as u64, user.di), user.si), user.dx), result) << 2 | 2;
    let is_first = thread.handled_call != call | (twin ^ 1);
    thread.handled_call = if is_first { call | twin } else { 0 };
    is_first
}

#[inline(always)]
fn returned(thread: &mut Thread, user: &UserRegisters, result: u64, twin: u64) {
    if setting!(twins) != 0 && !is_first_twin(thread, user, result, twin) {
        return;
    }
    let number = load(&user.syscall) as u32;
    let failed = result > -4096i64 as u64;
    if failed || user.is_compat() {
    } else if let Some(index) = written_descriptor(number) {
        let (first, third) = (load(&user.di), load(&user.dx));
        charge::note_write(if index == 0 { first } else { third }, thread.space);
    } else if changes_mappings(number) || thread.populated_anon | thread.populated_backed != 0 {
        send_call(thread, user, result);
    }
    (thread.fault, thread.populated_anon, thread.populated_backed) = (0, 0, 0);
}

#[inline(always)]
fn send_call(thread: &mut Thread, user: &UserRegisters, result: u64) {
    let number = load(&user.syscall) as u32;
    let (mut file, mut length, mut code) = (0, 0, false);
    if number == MMAP {
        code = user.dx & PROT_EXEC != 0;
        if user.r10 & MAP_ANONYMOUS == 0 {
            file = file::of_descriptor(user.r8);
        } else if user.r10 & MAP_HUGETLB != 0 {
            totals().hugetlb_seen = 1;
        }
    } else if number == SHMAT {
        let mut segment = [0; 2];
        if !matches!(find_vma(result, describe_segment, &mut segment), Found::Yes) {
            return ring::lose(class::MAPPINGS);
        }
        [file, length] = segment;
    }
    let file = file::announce(file, code);
    let populated = thread.populated_anon | thread.populated_backed != 0;
    if thread.is_in_allocator() {
        returns::return_address(thread);
    }
    let stack = if populated || matches!(number, MMAP | BRK | MREMAP | SHMAT) { stack::capture(thread) } else { 0 };
    let time = now();
    let new_code = code && file != 0;
    let flags = (u8::from(thread.is_in_allocator()) * call_flag::BY_ALLOCATOR)
        | (u8::from(new_code && pause()) * call_flag::PAUSED);
    ring::send(class::MAPPINGS, kind::CALL, flags, thread.space, |header| Call {
        header,
        time,
        number: number.into(),
        arguments: [user.di, user.si, user.dx, user.r10, user.r8, user.r9],
        result,
        file,
        length,
        stack,
        populated_anon: thread.populated_anon,
        populated_backed: thread.populated_backed,
    });
    if new_code {
        rules::code_changed(thread.space);
        ring::wake();
    }
    resident::send_hugetlb(thread.mm, thread.space, 0);
}

/// Stops a held thread before it can run the code that it has mapped, with a signal that it cannot notice.
#[inline(always)]
fn pause() -> bool {
    const IGNORED: u64 = 1;
    if !lifecycle::is_held() {
        return false;
    }
    let (blocked, actions) = (field!(current(), task_blocked), at!(field!(current(), task_handlers), handlers_actions));
    let handler = |signal: u32| read::<u64>(actions + u64::from((signal - 1) * setting!(layout.action_size)));
    let unnoticed =
        PAUSE_SIGNALS.into_iter().find(|&signal| blocked >> (signal - 1) & 1 == 0 && handler(signal) <= IGNORED);
    unnoticed.is_some_and(signal_current_thread)
}

extern "C" fn describe_segment(_task: u64, vma: u64, segment: &mut [u64; 2]) -> u64 {
    *segment = [field!(vma, vma_file), field!(vma, vma_end) - field!(vma, vma_start)];
    0
}
