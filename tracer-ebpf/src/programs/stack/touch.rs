//! The stack that stands for a page fault.
//!
//! Walking it at every fault would cost as much as the fault. A fault therefore takes the latest stack that was walked
//! at the same place, so that code which faults rarely is not mistaken for its busy neighbours.
//! Even finding the place reads the target's memory, so an instruction that goes from page to page is asked ever less often.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::hash::mix;

use super::capture::{SELDOM, capture};
use super::{rules, sent};
use crate::arch::{self, UserRegisters};
use crate::base::kernel::{page_size, setting};
use crate::base::shared::Word;
use crate::tree::returns;
use crate::tree::thread::Thread;

/// A stack is walked anew about once in this many pages, at random so that no pattern in the target matches it.
const PAGES_PER_SAMPLE: u64 = 16;
/// A streak goes unchecked for one part in this many of its length so far, up to the limit.
const UNCHECKED_PART: u32 = 32;
const MOST_UNCHECKED_PAGES: u32 = 63;
const PLACES: u32 = 1 << 12;
/// Addresses further apart than this are different places.
const REGION_BITS: u32 = 26;

/// `check` is the place xor the stack, so an entry that two CPUs tore matches nothing.
#[repr(C)]
struct Sample {
    check: Word,
    stack: Word,
}

#[map]
static SAMPLES: Array<Sample> = Array::with_max_entries(PLACES, 0);

/// Of the fault that the thread has just taken.
#[inline(always)]
pub fn stack(thread: &Thread, address: u64) -> u64 {
    if setting!(stacks) == 0 {
        return 0;
    }
    let (streak, latest) = (&thread.streak, thread.fault_stack.get());
    let next = UserRegisters::with_current(|user| mix(user.ip(), user.sp())).wrapping_add(address / page_size());
    let pages = if streak.next.replace(next.wrapping_add(1)) == next { streak.pages.get() + 1 } else { 0 };
    streak.pages.set(pages);
    if pages != 0 && pages < streak.check_at.get() && sent::contains(latest) {
        return latest;
    }
    let stack = sample(thread, address);
    let pages = if stack == latest { streak.pages.get() } else { 0 };
    streak.pages.set(pages);
    streak.check_at.set(pages + 1 + (pages / UNCHECKED_PART).min(MOST_UNCHECKED_PAGES));
    stack
}

#[inline(always)]
fn sample(thread: &Thread, address: u64) -> u64 {
    let place = place(thread, address);
    let Some(sample) = SAMPLES.get(place as u32 % PLACES) else { return 0 };
    let known = sample.stack.get();
    let is_known = known != 0 && sample.check.get() ^ known == place && sent::contains(known);
    if thread.pages_to_sample.get() == 0 {
        thread.pages_to_sample.set((1 + mix(address, place) % (2 * PAGES_PER_SAMPLE)) as u32);
    } else if is_known {
        return known;
    }
    let stack = capture::<SELDOM>(thread);
    sample.check.set(place ^ stack);
    sample.stack.set(stack);
    stack
}

/// The instruction, its caller, the depth of the stack and the part of the address space.
#[inline(always)]
fn place(thread: &Thread, address: u64) -> u64 {
    let salt = rules::salt(thread.space.get());
    let region = mix(salt, address >> REGION_BITS);
    if thread.is_in_allocator() {
        return mix(mix(region, returns::return_address(thread)), thread.call.sp.get());
    }
    let (ip, sp) = UserRegisters::with_current(|user| (user.ip(), user.sp()));
    let caller = rules::cached(salt, ip).map_or(0, |rule| arch::caller(rule, sp));
    mix(mix(mix(region, ip), sp), caller)
}
