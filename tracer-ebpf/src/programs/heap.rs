//! Uprobes on the allocator.
//!
//! A free is sent at entry and an allocation at return, so that no address is reused out of order.

use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::{uprobe, uretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use tracer_ebpf::record::{Alloc, Free, class, kind, release};
use tracer_ebpf::state::{STEPPED, Signature};

use crate::kernel::{UserRegisters, now, read_user_word};
use crate::tree::{self, HeapCall, Thread};
use crate::{meter, ring, stack};

#[uprobe]
pub fn heap_enter(context: ProbeContext) {
    let Some(thread) = tree::member() else { return };
    let (user, cookie) = probe(context.regs.cast());
    meter::run(cookie, || start_call(thread, user, cookie % STEPPED));
}

#[inline(always)]
fn probe(context: *mut UserRegisters) -> (&'static UserRegisters, u64) {
    // SAFETY: a uprobe's context is the task's registers.
    unsafe { (&*context, bpf_get_attach_cookie(context.cast())) }
}

#[inline(always)]
fn start_call(thread: &mut Thread, user: &UserRegisters, signature: u64) {
    if is_nested(&thread.call, user.sp) {
        return;
    }
    // The verifier wants each register read at a fixed offset, which the compiler would merge into one chosen later.
    let [first, second, third, fourth] = [&user.di, &user.si, &user.dx, &user.cx].map(crate::kernel::load);
    let is = |wanted: Signature| signature == wanted as u64;
    let (size, replaces, result_at) = if is(Signature::Free) {
        thread.call.sp = 0;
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
    let (return_address, may_throw) = (read_user_word(user.sp), is(Signature::New).into());
    thread.call =
        HeapCall { sp: user.sp, return_address, bp: user.bp, bx: user.bx, size, replaces, result_at, may_throw };
    if replaces != 0 {
        send_release(thread, release::REALLOC_BEGIN, replaces);
    }
}

/// Allocators call and tail-call their own entry points. A call from higher up means that the last one was left.
#[inline(always)]
fn is_nested(outer: &HeapCall, sp: u64) -> bool {
    if outer.may_throw == 0 {
        return sp <= outer.sp;
    }
    // After an exception, the handler's own calls overwrite the return address.
    sp < outer.sp && read_user_word(outer.sp) == outer.return_address
}

#[uretprobe]
pub fn heap_return(context: RetProbeContext) {
    leave(context.regs.cast());
}

/// On each `ret` of `operator new`, where a return probe would break exceptions.
#[uprobe]
pub fn heap_exit(context: ProbeContext) {
    leave(context.regs.cast());
}

#[inline(always)]
fn leave(context: *mut UserRegisters) {
    let Some(thread) = tree::member() else { return };
    let (user, cookie) = probe(context);
    meter::run(cookie, || finish_call(thread, user, cookie % STEPPED));
}

#[inline(always)]
fn finish_call(thread: &mut Thread, user: &UserRegisters, signature: u64) {
    // At a `ret` the return address is still on the stack.
    if user.sp != thread.call.sp + if signature == Signature::New as u64 { 0 } else { 8 } {
        return;
    }
    let HeapCall { size, replaces, result_at, .. } = thread.call;
    let address = match (result_at, user.ax) {
        (0, address) => address,
        (_, error) if error as u32 != 0 => 0,
        _ => read_user_word(result_at),
    };
    if address != 0 {
        let stack = stack::capture(thread);
        let (id, time) = (thread.id, now());
        ring::send(class::HEAP, kind::ALLOC, u8::from(replaces != 0), thread.space, |header| Alloc {
            header,
            thread: id,
            time,
            address,
            size,
            stack,
        });
    } else if replaces != 0 {
        send_release(thread, if size == 0 { release::REALLOC_FREED } else { release::REALLOC_FAILED }, replaces);
    }
    thread.call.sp = 0;
}

/// These two do nothing. The benchmark attaches them to measure what the traps alone cost.
#[uprobe]
pub fn heap_nothing(_: ProbeContext) {}

#[uretprobe]
pub fn heap_nothing_return(_: RetProbeContext) {}

/// A product that overflows makes the call fail, so it only has to stay clear of 0, which would mean "free".
#[inline(always)]
fn product(count: u64, size: u64) -> u64 {
    if count >> 32 != 0 && size >> 32 != 0 { u64::MAX } else { count.wrapping_mul(size).max(count.min(size)) }
}

#[inline(always)]
fn send_release(thread: &Thread, detail: u8, address: u64) {
    ring::send(class::HEAP, kind::FREE, detail, thread.space, |header| Free { header, thread: thread.id, address });
}
