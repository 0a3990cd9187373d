//! Walking the native frames of the user stack.

use tracer_ebpf::hash::mix;
use tracer_ebpf::record::{Stack, kind};
use tracer_ebpf::unwind::{End, MAX_FRAMES};

use super::rules;
use crate::arch::{self, UserRegisters};
use crate::base::kernel::{load, repeat};
use crate::base::ring;
use crate::base::scratch::{NativeWalk, Scratch};
use crate::base::shared::Word;
use crate::tree::returns;
use crate::tree::thread::Thread;

/// Each one more costs the verifier time at every start.
const PLAIN_FRAMES: u64 = 8;

/// The [`NativeWalk::round`] of a walk for the id alone. It ends with [`End::RuleMissing`] wherever it cannot go on.
pub const QUICK: u64 = 0;

/// Fills in the stack in `scratch`. The id takes in the Python frames that are there already.
///
/// With rounds, it is made of addresses, which are at hand. Without, a stack has one id in every run of its program.
#[inline(always)]
pub fn walk<const HAS_ROUNDS: bool>(thread: &Thread, scratch: &mut Scratch) {
    let (call, stack) = (&thread.call, &mut scratch.native.stack.head);
    // Inside the allocator, the return probe has replaced a return address. The caller is what matters anyway.
    stack.registers = if thread.is_in_allocator() {
        arch::caller_frame(call.return_address.get(), call.sp.get(), call.kept_registers.each_ref().map(Word::get))
    } else {
        UserRegisters::with_current(UserRegisters::frame)
    };
    stack.trampoline = if HAS_ROUNDS { 0 } else { stack.registers.code_address(returns::trampoline(thread.mm.get())) };
    stack.first_sp = stack.registers.sp;
    stack.header = ring::header(kind::STACK, End::TooDeep as u8, thread.space.get());
    stack.id = scratch.python.hash ^ if HAS_ROUNDS { scratch.native.salt } else { 0 };
    scratch.native.depth = 0;
    scratch.native.pending_return = 0;
    repeat(MAX_FRAMES as u32, visit_frames::<HAS_ROUNDS>, &mut &mut *scratch);
    thread.stack_top.set(scratch.native.stack.head.registers.sp);
}

extern "C" fn visit_frames<const HAS_ROUNDS: bool>(_: u64, scratch: &mut &mut Scratch) -> u64 {
    let Scratch { window, native, .. } = &mut **scratch;
    let NativeWalk { salt, depth, round, recent_rules, stack: record, pending_return } = native;
    let stack = &mut record.head;
    if *depth >= MAX_FRAMES as u64 {
        return 1;
    }
    if HAS_ROUNDS && *round == QUICK && *depth < MAX_FRAMES as u64 - PLAIN_FRAMES {
        let (mut id, mut passed) = (stack.id, 0);
        arch::pass_plain_frames(
            &mut stack.registers,
            PLAIN_FRAMES,
            |address| window.held_word(address),
            |ip, sp| rules::recent(recent_rules, load(salt), ip, sp),
            |ip| (id, passed) = (mix(id, ip), passed + 1),
        );
        (stack.id, *depth) = (id, *depth + passed);
    }
    // While probes come or go, a call can have its return probed and not its entry.
    if !HAS_ROUNDS && load(&stack.trampoline).wrapping_sub(stack.registers.ip) < 2 {
        stack.registers.ip = returns::take_next(pending_return).wrapping_sub(1);
    }
    let index = load(depth) as usize % MAX_FRAMES;
    let address = stack.registers.ip;
    record.tail[index] = Stack::pack(address, stack.registers.sp.wrapping_sub(stack.first_sp));
    *depth = index as u64 + 1;
    let (rule, location) = rules::find(*salt, address, &mut stack.file_key);
    stack.id = mix(stack.id, if HAS_ROUNDS { address } else { location });
    let rule = rule.filter(|&rule| !HAS_ROUNDS || arch::survives_plain_frames(rule) || load(round) != QUICK);
    match rule.ok_or(End::RuleMissing).and_then(|rule| stack.registers.step(rule, window)) {
        Ok(()) => 0,
        Err(end) => {
            stack.header.detail = end as u8;
            stack.id = mix(stack.id, end as u64);
            1
        }
    }
}
