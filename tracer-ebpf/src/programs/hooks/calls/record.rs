//! The record of a call.

use tracer_ebpf::call::Call;
use tracer_ebpf::hash::mix;
use tracer_ebpf::record::{self, call_flag, class, kind};
use tracer_ebpf::state::PAUSE_SIGNALS;

use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::failure::{self, Failure};
use crate::base::kernel::{Found, at, current, field, find_vma, now, read, setting, signal_current_thread};
use crate::base::totals::{HEAP_OFF, HUGETLB_SEEN, lose};
use crate::base::{file, ring, vma};
use crate::hooks::memory_files;
use crate::stack::rules;
use crate::tree::thread::Thread;
use crate::tree::{level, task};

const PROT_EXEC: u64 = 4;
pub const MAP_ANONYMOUS: u64 = 0x20;
const MAP_HUGETLB: u64 = 0x4_0000;

/// `twin` is 0 or 1. Either can come first, since perf's place in the order is set by whichever tool used it first.
#[inline(always)]
pub fn is_first_twin(thread: &Thread, user: &UserRegisters, result: u64, twin: u64) -> bool {
    let [first, second, third, ..] = user.syscall_arguments();
    let call = [first, second, third, result].into_iter().fold(user.syscall() as u64, mix) << 2 | 2;
    let is_first = thread.handled_call.get() != call | (twin ^ 1);
    thread.handled_call.set(if is_first { call | twin } else { 0 });
    is_first
}

#[inline(always)]
pub fn written_descriptor(user: &UserRegisters) -> Option<u64> {
    let (first, third) = (user.syscall_argument::<0>(), user.syscall_argument::<2>());
    call(user.syscall() as u32).written_descriptor().map(|index| if index == 0 { first } else { third })
}

/// With only the call's arguments and result.
#[inline(always)]
pub fn bare(header: record::Header, user: &UserRegisters, result: u64) -> record::Call {
    record::Call {
        header,
        time: now(),
        number: user.syscall() as u64,
        arguments: user.syscall_arguments(),
        result,
        file: 0,
        length: 0,
        file_pages: 0,
        stack: 0,
        populated_anon: 0,
        populated_backed: 0,
        populated_before: 0,
    }
}

/// `added_pages` are on their way into the file that the call writes to.
#[inline(never)]
pub fn send(thread: &Thread, user: &UserRegisters, result: u64, stack: u64, added_pages: u64) {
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
            if setting!(quiet) != 0 {
                describe_segment(0, vma::holding(thread.mm.get(), result), &mut segment);
            } else if !matches!(find_vma(result, describe_segment, &mut segment), Found::Yes) {
                return lose(class::MAPPINGS, Failure::SegmentNotFound);
            }
            [file, length] = segment;
        }
        _ => file = written_descriptor(user).map_or(0, file::of_descriptor),
    }
    let (open, file) = (file, file::announce(file, code));
    let file_pages = if file == 0 { None } else { memory_files::follow(open, file, added_pages) };
    let new_code = code && file != 0;
    let flags = (u8::from(thread.is_in_allocator()) * call_flag::BY_ALLOCATOR)
        | (u8::from(file_pages.is_some()) * call_flag::FOLLOWS_FILE)
        | (u8::from(new_code && HEAP_OFF.get() == 0 && task::is_held() && pause()) * call_flag::PAUSED);
    ring::send(class::MAPPINGS, kind::CALL, flags, thread.space.get(), |header| record::Call {
        file,
        length,
        file_pages: file_pages.unwrap_or(0),
        stack,
        populated_anon: thread.populated_anon.get(),
        populated_backed: thread.populated_backed.get(),
        ..bare(header, user, result)
    });
    if new_code {
        rules::code_changed(thread.space.get());
        ring::wake_for_code();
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

#[inline(always)]
extern "C" fn describe_segment(_task: u64, vma: u64, segment: &mut [u64; 2]) -> u64 {
    *segment = [field!(vma, vma_file), field!(vma, vma_end) - field!(vma, vma_start)];
    0
}
