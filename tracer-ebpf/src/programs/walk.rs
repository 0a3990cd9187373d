//! Walking the native frames of the user stack.

use tracer_ebpf::record::{Stack, kind};
use tracer_ebpf::unwind::{End, MAX_FRAMES, Registers, Saved, inside_call, rule_kind};

use crate::kernel::{UserRegisters, load, mix, repeat};
use crate::scratch::Scratch;
use crate::tree::Thread;
use crate::{ring, rules};

/// Each one more costs the verifier time at every start.
const PLAIN_FRAMES: u64 = 8;

/// The [`Scratch::round`] of a walk for the id alone. It ends with [`End::RuleMissing`] wherever it cannot go on.
pub const QUICK: u64 = 0;

/// Fills in `scratch.stack`. The id takes in the salt and the Python frames that are in `scratch` already.
#[inline(always)]
pub fn walk(thread: &Thread, scratch: &mut Scratch) {
    let call = &thread.call;
    // Inside the allocator, the return probe has replaced a return address. The caller is what matters anyway.
    scratch.stack.registers = if thread.is_in_allocator() {
        Registers::calling(call.return_address, call.sp + 8, call.bp, call.bx)
    } else {
        // The verifier refuses a load that the compiler has merged with the one from the thread's state.
        let user = UserRegisters::current();
        Registers::interrupted(load(&user.ip), load(&user.sp), load(&user.bp), load(&user.bx))
    };
    scratch.stack.first_sp = scratch.stack.registers.sp;
    scratch.stack.header = ring::header(kind::STACK, End::TooDeep as u8, thread.space);
    scratch.stack.id = scratch.salt ^ scratch.python.hash;
    scratch.depth = 0;
    repeat(MAX_FRAMES as u32, visit_frames, &mut &mut *scratch);
}

/// Passes the frames that need only a cached rule on `sp` or `bp`, and words that the window has. It loses `bx`.
#[inline(always)]
fn pass_plain_frames(scratch: &mut Scratch) {
    let Scratch { stack, window, salt, depth, recent_rules, .. } = scratch;
    let Registers { mut ip, mut sp, bp, .. } = stack.registers;
    let Some(mut bp) = (if bp.at == 0 { Some(bp.value) } else { window.held_word(bp.at) }) else { return };
    let (mut id, mut passed) = (stack.id, 0);
    while passed < PLAIN_FRAMES {
        let Some(rule) = recent_rules.get(load(salt), ip, sp) else { break };
        let base = match rule.kind {
            rule_kind::SP => sp,
            rule_kind::BP => bp,
            _ => break,
        };
        let cfa = base.wrapping_add_signed(rule.offset.into());
        let Some(return_address) = window.held_word(cfa.wrapping_sub(8)) else { break };
        if rule.bp_slot != 0 {
            let Some(saved) = window.held_word(cfa.wrapping_sub(8 * u64::from(rule.bp_slot))) else { break };
            bp = saved;
        }
        (id, ip, sp, passed) = (mix(id, ip), inside_call(return_address), cfa, passed + 1);
    }
    (stack.registers.ip, stack.registers.sp, stack.registers.bp) = (ip, sp, Saved { value: bp, at: 0 });
    (stack.id, *depth) = (id, *depth + passed);
}

extern "C" fn visit_frames(_: u64, scratch: &mut &mut Scratch) -> u64 {
    if scratch.depth >= MAX_FRAMES as u64 {
        return 1;
    }
    if scratch.round == QUICK && scratch.depth < MAX_FRAMES as u64 - PLAIN_FRAMES {
        pass_plain_frames(scratch);
    }
    let Scratch { stack, frames, window, salt, depth, round, .. } = &mut **scratch;
    let index = load(depth) as usize % MAX_FRAMES;
    let address = stack.registers.ip;
    frames[index] = Stack::pack(address, stack.registers.sp.wrapping_sub(stack.first_sp));
    *depth = index as u64 + 1;
    stack.id = mix(stack.id, address);
    let rule = rules::find(*salt, address, &mut stack.file_key);
    let rule = rule.filter(|rule| rule.kind != rule_kind::BX || load(round) != QUICK);
    match rule.ok_or(End::RuleMissing).and_then(|rule| stack.registers.step(rule, window)) {
        Ok(()) => 0,
        Err(end) => {
            stack.header.detail = end as u8;
            1
        }
    }
}
