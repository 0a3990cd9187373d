//! The ids of the stacks and the code objects that the collector knows.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::state::SENT_STACK_SLOTS;

use crate::base::shared::Word;

/// It is direct-mapped: a collision only sends something again.
#[map]
static SENT_STACKS: Array<Word> = Array::with_max_entries(SENT_STACK_SLOTS, 0);

#[inline(always)]
pub fn slot(id: u64) -> Option<&'static Word> {
    SENT_STACKS.get(id as u32 % SENT_STACK_SLOTS)
}

#[inline(always)]
pub fn contains(id: u64) -> bool {
    slot(id).is_some_and(|slot| slot.get() == id)
}
