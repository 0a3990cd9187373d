//! The stack that stands for a page fault.
//!
//! Walking it at every fault would cost as much as the fault. A fault therefore takes the latest stack that was walked
//! at the same place, so that code which faults rarely is not mistaken for its busy neighbours.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::unwind::rule_kind;

use crate::kernel::{UserRegisters, entry, load, mix, read_user_word, setting};
use crate::tree::Thread;
use crate::{returns, rules, stack};

/// A stack is walked anew about once in this many pages, at random so that no pattern in the target matches it.
const PAGES_PER_SAMPLE: u64 = 16;
const PLACES: u32 = 1 << 12;
/// Addresses further apart than this are different places.
const REGION_BITS: u32 = 26;

/// `check` is the place xor the stack, so an entry that two CPUs tore matches nothing.
#[repr(C)]
struct Sample {
    check: u64,
    stack: u64,
}

#[map]
static SAMPLES: Array<Sample> = Array::with_max_entries(PLACES, 0);

/// Unless it `WALKS`, a place that has no stack yet gets 0.
#[inline(always)]
pub fn stack<const WALKS: bool>(thread: &mut Thread, user: &UserRegisters) -> u64 {
    if setting!(stacks) == 0 {
        return 0;
    }
    let place = place(thread, user);
    let Some(sample) = entry(SAMPLES.get_ptr_mut(place as u32 % PLACES)) else { return 0 };
    let known = load(&sample.stack);
    let is_known = known != 0 && load(&sample.check) ^ known == place && stack::is_sent(known);
    if !WALKS || (is_known && thread.pages_to_sample != 0) {
        return if is_known { known } else { 0 };
    }
    if thread.pages_to_sample == 0 {
        thread.pages_to_sample = (1 + mix(thread.fault, place) % (2 * PAGES_PER_SAMPLE)) as u32;
    }
    let stack = stack::capture(thread);
    *sample = Sample { check: place ^ stack, stack };
    stack
}

/// The instruction, its caller, the depth of the stack and the part of the address space.
#[inline(always)]
fn place(thread: &mut Thread, user: &UserRegisters) -> u64 {
    let salt = rules::salt(thread.space);
    let region = mix(salt, thread.fault >> REGION_BITS);
    if thread.is_in_allocator() {
        return mix(mix(region, returns::return_address(thread)), thread.call.sp);
    }

    let (ip, sp) = (load(&user.ip), load(&user.sp));
    let caller = match rules::cached(salt, ip) {
        Some(rule) if rule.kind == rule_kind::SP => read_user_word(sp.wrapping_add_signed(rule.offset.into()) - 8),
        _ => 0,
    };
    mix(mix(mix(region, ip), sp), caller)
}
