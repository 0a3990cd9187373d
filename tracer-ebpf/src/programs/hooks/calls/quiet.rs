//! Calls by what they do, so that `attach` needs no tracepoint that every system call on the machine pays for.
//!
//! | A call that | Shows at |
//! |---|---|
//! | changes mappings, or populates them | the release of their lock |
//! | discards pages, or frees them lazily | the change of a counter, or of a charge |
//! | writes to a memory file | the charge of each page |
//! | makes an inode | the inode's first time stamp |

use aya_ebpf::macros::{btf_tracepoint, tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, TracePointContext};
use tracer_ebpf::call::Call;
use tracer_ebpf::hash::mix;
use tracer_ebpf::record::{self, call_flag, class, counter, kind};

use super::record::{bare, is_first_twin, send, written_descriptor};
use super::{outcome, vector};
use crate::arch::UserRegisters;
use crate::base::calls::call;
use crate::base::kernel::{PASS_ON, field, page_size, record_word, setting, unpreempted};
use crate::base::ring;
use crate::base::totals::INODES_MADE;
use crate::stack::capture::{SELDOM, capture};
use crate::stack::touch;
use crate::tree::returns;
use crate::tree::space::{self, Space};
use crate::tree::thread::{self, Thread};

const MADV_FREE: u64 = 8;

#[btf_tracepoint(function = "vm_unmapped_area")]
pub fn area_found(context: BtfTracePointContext) {
    note_area(&context);
}

/// The two do the same, and either is enough.
#[btf_tracepoint(function = "vm_unmapped_area")]
pub fn area_found_twin(context: BtfTracePointContext) {
    note_area(&context);
}

#[inline(always)]
fn note_area(context: &BtfTracePointContext) {
    if let Some(thread) = thread::member() {
        let (start, [first, end]) = (context.arg::<u64>(0), &thread.quiet.area);
        first.set(start);
        end.set(start.wrapping_add(field!(context.arg::<u64>(1), area_length)));
    }
}

#[btf_tracepoint(function = "mmap_lock_released")]
pub fn lock_released(context: BtfTracePointContext) {
    if let Some(thread) = thread::member().filter(|thread| thread.mm.get() == context.arg::<u64>(0)) {
        unpreempted(|| released(thread, context.arg::<u64>(1) as u8, 0));
    }
}

#[tracepoint]
pub fn lock_released_twin(context: TracePointContext) -> u32 {
    if let Some(thread) = thread::member().filter(|thread| thread.mm.get() == record_word::<u64>(&context, 1)) {
        released(thread, record_word(&context, 3), 1);
    }
    PASS_ON
}

/// Values of [`Thread::plan`].
mod plan {
    pub const NOTHING: u64 = 0;
    pub const SEND: u64 = 1;
    pub const SEND_POPULATED: u64 = 2;
    pub const WITH_STACK: u64 = 4;
}

/// The plan passes through memory, so that the verifier checks the walk of the stack once.
#[inline(always)]
fn released(thread: &Thread, is_writer: u8, twin: u64) {
    UserRegisters::with_current(|user| {
        make_plan(thread, user, is_writer.into(), twin);
        let stack = if thread.plan.get() & plan::WITH_STACK != 0 { capture::<SELDOM>(thread) } else { 0 };
        if thread.plan.get() & plan::SEND != 0 {
            send(thread, user, thread.quiet.result.get(), stack, 0);
        } else if thread.plan.get() & plan::SEND_POPULATED != 0 {
            send_populated(thread, user, stack);
        }
    });
}

#[inline(never)]
fn make_plan(thread: &Thread, user: &UserRegisters, is_writer: u64, twin: u64) {
    thread.plan.set(plan::NOTHING);
    let Some(space) = space::at_address(thread.mm.get()).filter(|_| !user.is_compat()) else { return };
    if setting!(twins) != 0 && !is_first_twin(thread, user, is_writer, twin) {
        return;
    }
    thread.forget_other_calls_pages();
    let result = outcome::of(thread, user, is_writer != 0, space.take_changes());
    let call = call(user.syscall() as u32);
    if let Some(result) = result {
        thread.forget_call();
        thread.quiet.result.set(result);
        thread.quiet.populated.set(0);
        thread.plan.set(if call.needs_stack() { plan::SEND | plan::WITH_STACK } else { plan::SEND });
    } else if thread.has_populated() && (call.changes_mappings() || matches!(call, Call::Read | Call::ReadVector)) {
        thread.plan.set(plan::SEND_POPULATED | plan::WITH_STACK);
    } else {
        thread.populated_anon.set(0);
        thread.populated_backed.set(0);
        // Before Linux 6.17, `MADV_FREE` shows here.
        if user.syscall_argument::<2>() == MADV_FREE {
            note_advice(thread, space);
        }
    }
    thread.quiet.area[0].set(0);
    if thread.plan.get() != plan::NOTHING && thread.is_in_allocator() {
        returns::return_address(thread);
    }
}

#[inline(never)]
fn send_populated(thread: &Thread, user: &UserRegisters, stack: u64) {
    if call(user.syscall() as u32) == Call::ReadVector {
        vector::send(thread, user, u64::MAX, stack);
        return thread.forget_call();
    }
    let [anon, backed] = [&thread.populated_anon, &thread.populated_backed].map(|pages| pages.replace(0));
    let before = thread.quiet.populated.replace(thread.quiet.populated.get() + u64::from(anon + backed));
    // These two have had no record of their own. A read is taken to fill its buffer.
    let (length, recorded) = (user.syscall_argument::<2>(), thread.quiet.result.get());
    let (result, populated_before) = match call(user.syscall() as u32) {
        Call::Read | Call::Madvise => (length, 0),
        _ => (recorded, before),
    };
    ring::send(class::MAPPINGS, kind::CALL, call_flag::GOES_ON, thread.space.get(), |header| record::Call {
        stack,
        populated_anon: anon,
        populated_backed: backed,
        populated_before,
        ..bare(header, user, result)
    });
}

/// The thread is taking pages from its address space. If that is for an `madvise`, this reports the call.
///
/// One call can come here many times. It is taken for another once anything else has changed the space's level.
#[inline(never)]
pub fn note_advice(thread: &Thread, space: &Space) {
    UserRegisters::with_current(|user| {
        if call(user.syscall() as u32) == Call::Madvise && thread.quiet.advice.get() != advice(user, space) {
            ring::send(class::MAPPINGS, kind::CALL, 0, thread.space.get(), |header| bare(header, user, 0));
            finish_advice(thread, space);
        }
    });
}

/// To be called when the thread itself has changed the level.
#[inline(always)]
pub fn finish_advice(thread: &Thread, space: &Space) {
    thread.quiet.advice.set(UserRegisters::with_current(|user| advice(user, space)));
}

#[inline(always)]
fn advice(user: &UserRegisters, space: &Space) -> u64 {
    let [start, length, what, ..] = user.syscall_arguments();
    let levels = [counter::ANON, counter::FILE, counter::SHMEM].map(|member| space.counter(member).pages.get());
    [length, what].into_iter().chain(levels).fold(start, mix)
}

/// The thread has been charged with pages of shared memory, which are about to enter their file.
#[inline(always)]
pub fn note_shared_pages(thread: &Thread, pages: u64) {
    UserRegisters::with_current(|user| {
        if written_descriptor(user).is_some() && !user.is_compat() {
            thread.count_touched(pages as u32);
            thread.fault_stack.set(touch::stack(thread, 0));
            send(thread, user, pages * page_size(), thread.fault_stack.get(), pages);
        }
    });
}

#[btf_tracepoint(function = "ctime_ns_xchg")]
pub fn inode_stamped(_: BtfTracePointContext) {
    let makes_inode = |user: &UserRegisters| {
        call(user.syscall() as u32).makes_inode(user.syscall_argument::<1>(), user.syscall_argument::<2>())
    };
    if thread::member().is_some() && UserRegisters::with_current(makes_inode) {
        INODES_MADE.add(1);
    }
}
