//! Uprobes on the allocator.
//!
//! A free is sent at entry and an allocation at return, so that no address is reused out of order.

use aya_ebpf::helpers::generated::{bpf_get_attach_cookie, bpf_tail_call};
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use tracer_ebpf::arch::{RETURN_ADDRESS_BYTES, untagged};
use tracer_ebpf::record::{Alloc, Free, change, class, kind, release};
use tracer_ebpf::state::{Signature, cookie};

use super::{lag, meter};
use crate::arch::UserRegisters;
use crate::base::kernel::{current, field, now, read_user_word, unpreempted};
use crate::base::ring;
use crate::base::totals::HEAP_OFF;
use crate::stack::capture::{OFTEN, capture};
use crate::tree::thread::{self, HeapCall, Thread};
use crate::tree::{returns, space, task};

#[map]
static NO_PROGRAMS: ProgramArray = ProgramArray::with_max_entries(1, 0);

#[uprobe]
pub fn heap_probe(context: ProbeContext) {
    handle(context.regs.cast(), false);
}

/// Without multi links, a return probe needs a program of its own.
#[uretprobe]
pub fn heap_return(context: RetProbeContext) {
    handle(context.regs.cast(), true);
}

/// These two do nothing. The benchmark attaches them to measure what the traps alone cost.
#[uprobe]
pub fn heap_nothing(_: ProbeContext) {}

#[uretprobe]
pub fn heap_nothing_return(_: RetProbeContext) {}

#[inline(always)]
fn handle(context: *mut UserRegisters, returns: bool) {
    if HEAP_OFF.get() != 0 {
        return;
    }
    // A task that is preempted inside the lookup keeps new threads on its CPU from being traced.
    let is_member = unpreempted(
        #[inline(always)]
        || {
            let Some(thread) = thread::member() else { return false };
            follow(thread, context, returns);
            true
        },
    );
    if !is_member {
        thread::note_if_hidden(class::HEAP, space::is_current_traced);
        keep_kernel_stack(context);
    }
}

#[inline(always)]
fn follow(thread: &Thread, context: *mut UserRegisters, returns: bool) {
    // SAFETY: a uprobe's context is the task's registers.
    let (user, cookie) = unsafe { (&*context, bpf_get_attach_cookie(context.cast())) };
    let work = #[inline(always)]
    || {
        lag::at_call(thread, false);
        if returns || cookie & cookie::LEAVES != 0 {
            finish_call(thread, user, cookie & cookie::SIGNATURE);
        } else {
            start_call(thread, user, cookie & cookie::SIGNATURE);
        }
    };
    meter::count(cookie & cookie::STEPPED != 0, work);
}

/// From Linux 6.13, a program with large frames gets one stack for each CPU. A uprobe's can be preempted by another run
/// of itself, which then overwrites its frames and can crash the kernel. One with a tail call gets no such stack.
#[inline(always)]
pub fn keep_kernel_stack(context: *mut UserRegisters) {
    // SAFETY: the map is empty, so the call only returns.
    unsafe { bpf_tail_call(context.cast(), (&raw const NO_PROGRAMS).cast_mut().cast(), 0) };
}

#[inline(always)]
fn start_call(thread: &Thread, user: &UserRegisters, signature: u64) {
    let (call, sp) = (&thread.call, user.sp());
    if call.sp.get() != 0 && is_on_signal_stack(sp) && !is_on_signal_stack(call.sp.get()) {
        thread.trampoline.set(returns::trampoline(thread.mm.get()));
        task::send(change::CALL_INTERRUPTED, current(), thread, 0, 0);
    }
    if is_nested(call, user) {
        return;
    }
    let [first, second, third, fourth] = user.function_arguments();
    let is = |wanted: Signature| signature == wanted as u64;
    let (size, replaces, result_at) = if is(Signature::Free) {
        call.sp.set(0);
        if first != 0 {
            send_release(thread, release::FREE, first);
        }
        return;
    } else if is(Signature::Size) || is(Signature::New) {
        (first, 0, 0)
    } else if is(Signature::CountSize) {
        (product(first, second), 0, 0)
    } else if is(Signature::AlignSize) {
        (second, 0, 0)
    } else if is(Signature::OutAlignSize) {
        (third, 0, first)
    } else if is(Signature::BlockSize) {
        (second, first, 0)
    } else if is(Signature::RustRealloc) {
        (fourth, first, 0)
    } else {
        (product(second, third), first, 0)
    };
    call.sp.set(sp);
    call.size.set(size);
    call.replaces.set(replaces);
    call.result_at.set(result_at);
    call.may_throw.set(is(Signature::New).into());
    call.kept_registers.iter().zip(user.kept()).for_each(|(kept, value)| kept.set(value));
    // Reading the target's memory is slow, and a return probe learns this address for free.
    call.return_address.set(if is(Signature::New) || RETURN_ADDRESS_BYTES == 0 { user.return_address() } else { 0 });
    if replaces != 0 {
        send_release(thread, release::REALLOC_BEGIN, replaces);
    }
}

/// Allocators call and tail-call their own entry points. A call from higher up means that the last one was left.
#[inline(always)]
fn is_nested(outer: &HeapCall, user: &UserRegisters) -> bool {
    if outer.may_throw.get() == 0 {
        return user.sp() <= outer.sp.get();
    }
    user.sp() < outer.sp.get() && user.is_inside_call(outer.sp.get(), outer.return_address.get())
}

#[inline(always)]
fn is_on_signal_stack(sp: u64) -> bool {
    sp.wrapping_sub(field!(current(), task_signal_stack)) < field!(current(), task_signal_stack_size)
}

/// At a return probe, or on a `ret` of `operator new`, where a return probe would break exceptions.
#[inline(always)]
fn finish_call(thread: &Thread, user: &UserRegisters, signature: u64) {
    let call = &thread.call;
    // At a `ret`, what the call has pushed is still on the stack.
    if user.sp() != call.sp.get() + if signature == Signature::New as u64 { 0 } else { RETURN_ADDRESS_BYTES } {
        return;
    }
    let (size, replaces) = (call.size.get(), call.replaces.get());
    let address = match (call.result_at.get(), user.function_result()) {
        (0, address) => address,
        (_, error) if error as u32 != 0 => 0,
        (result_at, _) => read_user_word(result_at),
    };
    if address != 0 {
        if call.may_throw.get() == 0 {
            call.return_address.set(user.ip());
        }
        let (stack, time) = (capture::<OFTEN>(thread), now());
        ring::send(class::HEAP, kind::ALLOC, u8::from(replaces != 0), thread.space.get(), |header| Alloc {
            header,
            thread: thread.id.get(),
            time,
            address: untagged(address),
            size,
            stack,
        });
    } else if replaces != 0 {
        send_release(thread, if size == 0 { release::REALLOC_FREED } else { release::REALLOC_FAILED }, replaces);
    }
    call.sp.set(0);
}

/// A product that overflows makes the call fail, so it only has to stay clear of 0, which would mean "free".
#[inline(always)]
fn product(count: u64, size: u64) -> u64 {
    if count >> 32 != 0 && size >> 32 != 0 { u64::MAX } else { count.wrapping_mul(size).max(count.min(size)) }
}

#[inline(always)]
fn send_release(thread: &Thread, detail: u8, address: u64) {
    ring::send(class::HEAP, kind::FREE, detail, thread.space.get(), |header| Free {
        header,
        thread: thread.id.get(),
        time: now(),
        address: untagged(address),
    });
}
