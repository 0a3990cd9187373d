//! Finding a mapping in the kernel's tree of them, without taking its lock.

use super::kernel::{field, read, repeat, setting};
use super::shared::unknown_zero;

/// A pointer to a node has the node's type among its low bits.
const NODE_BITS: u64 = 0xff;
const IS_NODE: u64 = 2;
/// A node starts with its parent, and goes on with the last address under each of its slots but the last.
const PIVOTS: u64 = 8;
/// Sixteen slots on each of eight levels.
const MOST_STEPS: u32 = 128;

/// What an address space has at an address.
pub struct Stretch {
    /// 0 in a gap.
    pub vma: u64,
    /// Its last address.
    pub last: u64,
}

struct Descent {
    address: u64,
    node: u64,
    slot: u64,
    found: Stretch,
}

#[inline(never)]
pub fn at(mm: u64, address: u64, stretch: &mut Stretch) {
    let (node, zero) = (field!(mm, mm_tree_root), unknown_zero());
    let mut descent = Descent { address, node, slot: zero, found: Stretch { vma: zero, last: !zero } };
    repeat(if node & 3 == IS_NODE { MOST_STEPS } else { 0 }, step, &mut descent);
    *stretch = descent.found;
}

/// 0 if there is none. Without the lock the tree can change under the search, which then finds none or the right one.
#[inline(always)]
pub fn holding(mm: u64, address: u64) -> u64 {
    let mut stretch = Stretch { vma: 0, last: 0 };
    at(mm, address, &mut stretch);
    let vma = stretch.vma;
    if vma != 0 && (field!(vma, vma_start)..field!(vma, vma_end)).contains(&address) { vma } else { 0 }
}

extern "C" fn step(_: u64, descent: &mut Descent) -> u64 {
    let (node, kind) = (descent.node & !NODE_BITS, descent.node as u32 >> 3 & 0xf);
    let has_gaps = kind == setting!(layout.gap_node_type);
    let slots = node + u64::from(if has_gaps { setting!(layout.gap_node_slots) } else { setting!(layout.node_slots) });
    let pivot = node + PIVOTS + 8 * descent.slot;
    let last = if pivot < slots { read(pivot) } else { descent.found.last };
    if last < descent.address {
        descent.slot += 1;
        return 0;
    }
    (descent.node, descent.slot, descent.found.last) = (read(slots + 8 * descent.slot), unknown_zero(), last);
    if kind == setting!(layout.leaf_type) {
        descent.found.vma = descent.node;
    }
    u64::from(kind == setting!(layout.leaf_type) || descent.node == 0)
}
