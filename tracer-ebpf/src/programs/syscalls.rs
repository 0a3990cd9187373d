//! The system calls that change mappings.
//!
//! Only their exit is traced. The arguments are still in the registers then, and a second tracepoint would double
//! what every process on the machine pays for each call.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::record::syscall::*;
use tracer_ebpf::record::{Call, call_flag, class, kind};
use tracer_ebpf::state::PAUSE_SIGNAL;

use crate::kernel::{Found, UserRegisters, current, field, find_vma, load, now, signal_current_thread, totals};
use crate::tree::{self, Thread};
use crate::{charge, file, heap, lifecycle, resident, ring, rules, stack};

const PROT_EXEC: u64 = 4;
const MAP_ANONYMOUS: u64 = 0x20;
const MAP_HUGETLB: u64 = 0x4_0000;

#[btf_tracepoint(function = "sys_exit")]
pub fn sys_exit(context: BtfTracePointContext) {
    // SAFETY: the tracepoint's first argument is the task's registers.
    let user = unsafe { &*(context.arg::<u64>(0) as *const UserRegisters) };
    let number = user.syscall as u32;
    let written = written_descriptor(number);
    let maps = matches!(number, MMAP | MPROTECT | MUNMAP | BRK | MREMAP | MADVISE | SHMAT | SHMDT | PKEY_MPROTECT);
    if written.is_none() && !maps && !matches!(number, READ | PREAD | MLOCK | MLOCK2 | MLOCKALL) {
        return;
    }
    let Some(thread) = tree::member() else { return };
    let result: u64 = context.arg(1);
    let failed = result > -4096i64 as u64;
    if failed || user.is_compat() {
    } else if let Some(index) = written {
        let (first, third) = (load(&user.di), load(&user.dx));
        charge::note_write(if index == 0 { first } else { third }, thread.space);
    } else if maps || thread.populated_anon | thread.populated_backed != 0 {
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
        heap::return_address(thread);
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

/// Stops a held thread before it can run the code that it has mapped. tracer takes the signal and never passes it on.
#[inline(always)]
fn pause() -> bool {
    let blocked = field!(current(), task_blocked) & (1 << (PAUSE_SIGNAL - 1)) != 0;
    !blocked && lifecycle::is_held() && signal_current_thread(PAUSE_SIGNAL)
}

extern "C" fn describe_segment(_task: u64, vma: u64, segment: &mut [u64; 2]) -> u64 {
    *segment = [field!(vma, vma_file), field!(vma, vma_end) - field!(vma, vma_start)];
    0
}
