//! Giving the user stack an id, and sending each distinct stack once.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::state::SENT_STACK_SLOTS;
use tracer_ebpf::unwind::{End, MAX_FRAMES, Saved};

use crate::kernel::{PAGE, add, current, entry, field, load, mix, repeat, setting, totals};
use crate::scratch::{self, Scratch};
use crate::tree::Thread;
use crate::walk::{QUICK, walk};
use crate::{python, ring, rules};

const MAX_COPY_BYTES: u64 = 256 << 10;
/// How much is copied of a stack whose top is unknown, such as a coroutine's.
const BLIND_COPY_BYTES: u64 = 16 << 10;
const RED_ZONE_BYTES: u64 = 128;

/// Ids that the collector knows. It is direct-mapped: a collision only sends a stack again.
#[map]
static SENT_STACKS: Array<u64> = Array::with_max_entries(SENT_STACK_SLOTS, 0);

/// The id of the stack that called the allocator, or else entered the kernel. 0 if there is none.
///
/// Inside the allocator, [`crate::returns::return_address`] must have been asked first.
#[inline(never)]
pub fn capture(thread: &mut Thread) -> u64 {
    if setting!(stacks) == 0 {
        return 0;
    }
    scratch::with(|scratch| identify(thread, scratch)).unwrap_or(0)
}

/// Most stacks have been sent before, so a first walk only hashes the frames.
#[inline(always)]
fn identify(thread: &mut Thread, scratch: &mut Scratch) -> u64 {
    scratch.salt = rules::salt(thread.space);
    python::read_frames(thread, scratch);
    scratch.window.clear();
    scratch.window.top = thread.stack_top;
    repeat(2, walk_until_known, &mut (&mut *thread, &mut *scratch));
    if scratch.round == QUICK { scratch.stack.id } else { send(thread, scratch) }
}

/// One loop for both walks, so that the verifier checks the walker once.
extern "C" fn walk_until_known(round: u64, (thread, scratch): &mut (&mut Thread, &mut Scratch)) -> u64 {
    scratch.round = round;
    walk(thread, scratch);
    thread.stack_top = scratch.stack.registers.sp;
    u64::from(scratch.stack.header.detail != End::RuleMissing as u8 && is_sent(scratch.stack.id))
}

#[inline(always)]
fn send(thread: &Thread, scratch: &mut Scratch) -> u64 {
    let mut copy = false;
    if scratch.stack.header.detail == End::RuleMissing as u8 {
        // The id stands for "these frames, at this depth", and each copy tells the collector anew what lies beyond.
        scratch.stack.id = mix(scratch.stack.id, scratch.stack.registers.sp);
        let known = is_sent(scratch.stack.id);
        // The ring's fill bounds the copies that a missing rule can cause until the collector supplies it.
        copy = !ring::filled(if known { 1 } else { 4 });
        if !copy && known {
            add(&mut totals().guessed_stacks, 1);
        } else if !copy {
            scratch.stack.header.detail = End::NoRoom as u8;
            scratch.stack.id = mix(scratch.stack.id, 1);
        }
    }
    let id = scratch.stack.id;
    let Some(sent) = sent_slot(id) else { return 0 };
    if copy {
        send_rest(thread, scratch);
    } else if *sent == id {
        return id;
    }
    scratch.stack.thread = thread.id;
    let depth = (load(&scratch.depth).wrapping_sub(1) & (MAX_FRAMES as u64 - 1)) + 1;
    if ring::filled(7) || !scratch.python.send() || !ring::send_with(&scratch.stack, depth * 8, copy) {
        return 0;
    }
    *sent = id;
    id
}

#[inline(always)]
pub fn is_sent(id: u64) -> bool {
    sent_slot(id).is_some_and(|slot| *slot == id)
}

#[inline(always)]
pub fn sent_slot(id: u64) -> Option<&'static mut u64> {
    entry(SENT_STACKS.get_ptr_mut(id as u32 % SENT_STACK_SLOTS))
}

/// Sends the part of the stack that the walk did not reach.
#[inline(always)]
fn send_rest(thread: &Thread, scratch: &mut Scratch) {
    let registers = &mut scratch.stack.registers;
    registers.bp = Saved { value: registers.bp.get(&mut scratch.window), at: 0 };
    registers.bx = Saved { value: registers.bx.get(&mut scratch.window), at: 0 };
    let sp = registers.sp;
    // The main stack ends at the arguments, and libc puts a thread's control block on top of its stack.
    let to_main_top = field!(thread.mm, mm_start_stack).wrapping_sub(sp);
    let to_top = to_main_top.min(field!(current(), task_fs_base).wrapping_sub(sp));
    let length = if to_top < 8 << 20 { (to_top + 8).min(MAX_COPY_BYTES) } else { BLIND_COPY_BYTES };
    scratch.send_memory(thread.id, sp - RED_ZONE_BYTES.min(sp % PAGE), sp + length);
}
