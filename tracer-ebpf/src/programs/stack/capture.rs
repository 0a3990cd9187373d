//! Giving the user stack an id, and sending each distinct stack once.

use tracer_ebpf::hash::mix;
use tracer_ebpf::unwind::{End, MAX_FRAMES};

use super::walk::{QUICK, walk};
use super::{python, rules, sent};
use crate::arch::{self, RED_ZONE_BYTES};
use crate::base::failure::{self, Failure};
use crate::base::kernel::{current, field, load, page_size, repeat, setting};
use crate::base::ring;
use crate::base::scratch::{self, Scratch};
use crate::tree::returns;
use crate::tree::thread::Thread;

const MAX_COPY_BYTES: u64 = 256 << 10;
/// How much is copied of a stack whose top is unknown, such as a coroutine's.
const BLIND_COPY_BYTES: u64 = 16 << 10;

/// How often a program asks for a stack. The faster walk takes the verifier twice as long.
pub const OFTEN: bool = true;
pub const SELDOM: bool = false;

/// The id of the stack that called the allocator, or else entered the kernel. 0 if there is none.
///
/// Inside the allocator, [`crate::tree::returns::return_address`] must have been asked first.
#[inline(never)]
pub fn capture<const IS_OFTEN: bool>(thread: &Thread) -> u64 {
    if setting!(stacks) == 0 {
        return 0;
    }
    scratch::with(|scratch| identify::<IS_OFTEN>(thread, scratch)).unwrap_or(0)
}

#[inline(always)]
fn identify<const IS_OFTEN: bool>(thread: &Thread, scratch: &mut Scratch) -> u64 {
    scratch.native.salt = rules::salt(thread.space.get());
    python::read_frames(thread, scratch);
    scratch.window.clear();
    scratch.window.top = thread.stack_top.get();
    if !IS_OFTEN {
        walk::<false>(thread, scratch);
        if scratch.native.stack.head.header.detail == End::RuleMissing as u8 {
            scratch.native.stack.head.hidden_return = returns::take_next(&mut scratch.native.pending_return);
        }
        return send(thread, scratch);
    }
    repeat(2, walk_until_known, &mut (thread, &mut *scratch));
    if scratch.native.round == QUICK { scratch.native.stack.head.id } else { send(thread, scratch) }
}

/// Most stacks have been sent before, so a first walk only hashes the frames. It is one loop for both walks, so that
/// the verifier checks the walker once.
extern "C" fn walk_until_known(round: u64, (thread, scratch): &mut (&Thread, &mut Scratch)) -> u64 {
    scratch.native.round = round;
    walk::<true>(thread, scratch);
    let stack = &scratch.native.stack.head;
    u64::from(stack.header.detail != End::RuleMissing as u8 && sent::contains(stack.id))
}

#[inline(always)]
fn send(thread: &Thread, scratch: &mut Scratch) -> u64 {
    let (stack, mut copy) = (&mut scratch.native.stack.head, false);
    if stack.header.detail == End::RuleMissing as u8 {
        // The id stands for "these frames, at this depth", and each copy tells the collector anew what lies beyond.
        stack.id = mix(stack.id ^ scratch.native.salt, stack.registers.sp);
        let known = sent::contains(stack.id);
        // The ring's fill bounds the copies that a missing rule can cause until the collector supplies it.
        copy = !ring::filled(if known { 1 } else { 4 });
        if !copy && known {
            failure::note(Failure::StackGuessed);
        } else if !copy {
            failure::note(Failure::StackCut);
            stack.header.detail = End::NoRoom as u8;
            stack.id = mix(stack.id, 1);
        }
    }
    let id = stack.id;
    stack.thread = thread.id.get();
    let Some(sent) = sent::slot(id) else { return 0 };
    if copy {
        send_rest(thread, scratch);
    } else if sent.get() == id {
        return id;
    }
    let depth = (load(&scratch.native.depth).wrapping_sub(1) & (MAX_FRAMES as u64 - 1)) + 1;
    if ring::filled(7) || !python::send(&scratch.python) || !scratch.native.stack.send(depth * 8, copy) {
        failure::note(Failure::StackNotSent);
        return 0;
    }
    sent.set(id);
    id
}

/// Sends the part of the stack that the walk did not reach.
#[inline(always)]
fn send_rest(thread: &Thread, scratch: &mut Scratch) {
    let registers = &mut scratch.native.stack.head.registers;
    arch::fetch_kept(registers, &mut scratch.window);
    let sp = registers.sp;
    // The main stack ends at the arguments, and libc puts a thread's control block on top of its stack.
    let to_main_top = field!(thread.mm.get(), mm_start_stack).wrapping_sub(sp);
    let to_top = to_main_top.min(field!(current(), task_thread_pointer).wrapping_sub(sp));
    let length = if to_top < 8 << 20 { (to_top + 8).min(MAX_COPY_BYTES) } else { BLIND_COPY_BYTES };
    scratch.window.send(thread.id.get(), sp - RED_ZONE_BYTES.min(sp % page_size()), sp + length);
}
