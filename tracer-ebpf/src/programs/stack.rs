//! Walking the user stack, and sending each distinct stack once.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::record::{Stack, kind};
use tracer_ebpf::unwind::{End, MAX_FRAMES, Registers, Saved, inside_call, rule_kind};

use crate::kernel::{PAGE, UserRegisters, add, current, entry, field, load, mix, repeat, setting, totals};
use crate::scratch::{self, Scratch};
use crate::tree::Thread;
use crate::{python, ring, rules};

const SENT_SLOTS: u32 = 1 << 17;
const MAX_COPY_BYTES: u64 = 256 << 10;
/// How much is copied of a stack whose top is unknown, such as a coroutine's.
const BLIND_COPY_BYTES: u64 = 16 << 10;
/// Each one more costs the verifier time at every start.
const PLAIN_FRAMES: usize = 6;
const RED_ZONE_BYTES: u64 = 128;

/// Ids that the collector knows. It is direct-mapped: a collision only sends a stack again.
#[map]
static SENT_STACKS: Array<u64> = Array::with_max_entries(SENT_SLOTS, 0);

/// The id of the stack that called the allocator, or else entered the kernel. 0 if there is none.
#[inline(never)]
pub fn capture(thread: &mut Thread) -> u64 {
    if setting!(stacks) == 0 {
        return 0;
    }
    let id = scratch::with(|scratch| {
        let call = &thread.call;
        // Inside the allocator, the return probe has replaced a return address. The caller is what matters anyway.
        scratch.stack.registers = if thread.is_in_allocator() {
            Registers::calling(call.return_address, call.sp + 8, call.bp, call.bx)
        } else {
            // The verifier refuses a load that the compiler has merged with the one from the thread's state.
            let user = UserRegisters::current();
            Registers::interrupted(load(&user.ip), load(&user.sp), load(&user.bp), load(&user.bx))
        };
        walk(thread, scratch)
    });
    id.unwrap_or(0)
}

#[inline(always)]
fn walk(thread: &mut Thread, scratch: &mut Scratch) -> u64 {
    scratch.stack.first_sp = scratch.stack.registers.sp;
    scratch.salt = rules::salt(thread.space);
    scratch.stack.header = ring::header(kind::STACK, End::TooDeep as u8, thread.space);
    scratch.stack.id = scratch.salt;
    scratch.window.clear();
    scratch.depth = 0;
    repeat(MAX_FRAMES as u32, visit_frames, &mut &mut *scratch);
    python::read_frames(thread, scratch);

    let mut copy = false;
    if scratch.stack.header.detail == End::RuleMissing as u8 {
        // The id stands for "these frames, at this depth", and each copy tells the collector anew what lies beyond.
        scratch.stack.id = mix(scratch.stack.id, scratch.stack.registers.sp);
        let known = sent_slot(scratch.stack.id).is_some_and(|slot| *slot == scratch.stack.id);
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
pub fn sent_slot(id: u64) -> Option<&'static mut u64> {
    entry(SENT_STACKS.get_ptr_mut(id as u32 % SENT_SLOTS))
}

/// Passes the frames that need nothing but a cached rule on `sp` and the window, with the walk's state in registers.
#[inline(always)]
fn pass_plain_frames(scratch: &mut Scratch) {
    let Scratch { stack, frames, window, salt, depth, .. } = scratch;
    let (mut ip, mut sp, mut id) = (stack.registers.ip, stack.registers.sp, stack.id);
    for _ in 0..PLAIN_FRAMES {
        let Some(rule) = rules::cached(*salt, ip).filter(|rule| rule.kind == rule_kind::SP) else { break };
        let cfa = sp.wrapping_add_signed(rule.offset.into());
        let Some(return_address) = window.held_word(cfa.wrapping_sub(8)).filter(|&address| address >= PAGE) else {
            break;
        };
        let index = load(depth);
        frames[index as usize % MAX_FRAMES] = Stack::pack(ip, sp.wrapping_sub(stack.first_sp));
        *depth = index + 1;
        id = mix(id, ip);
        stack.registers.note_saved(cfa, rule);
        (ip, sp) = (inside_call(return_address), cfa);
    }
    (stack.registers.ip, stack.registers.sp, stack.id) = (ip, sp, id);
}

extern "C" fn visit_frames(_: u64, scratch: &mut &mut Scratch) -> u64 {
    if scratch.depth < (MAX_FRAMES - PLAIN_FRAMES) as u64 {
        pass_plain_frames(scratch);
    } else if scratch.depth == MAX_FRAMES as u64 {
        return 1;
    }
    let Scratch { stack, frames, window, salt, depth, .. } = &mut **scratch;
    let index = load(depth) as usize % MAX_FRAMES;
    let address = stack.registers.ip;
    frames[index] = Stack::pack(address, stack.registers.sp.wrapping_sub(stack.first_sp));
    *depth = index as u64 + 1;
    stack.id = mix(stack.id, address);
    let rule = rules::find(*salt, address, &mut stack.file_key).ok_or(End::RuleMissing);
    match rule.and_then(|rule| stack.registers.step(rule, window)) {
        Ok(()) => 0,
        Err(end) => {
            stack.header.detail = end as u8;
            1
        }
    }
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
