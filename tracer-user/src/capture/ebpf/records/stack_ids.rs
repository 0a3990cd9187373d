//! The stacks behind BPF's ids.

use tracer_ebpf::state::SENT_STACK_SLOTS;

use crate::event::StackId;

/// BPF remembers one id in each slot, and defines any other anew before it uses it. So this needs only that one, and the
/// one before it for records that were on their way, however many stacks there are.
pub struct StackIds {
    /// By slot, the latest first. Both lists start as zeros, which take no memory until they are used.
    ids: Vec<[u64; 2]>,
    stacks: Vec<[u32; 2]>,
}

impl Default for StackIds {
    fn default() -> Self {
        Self { ids: vec![[0; 2]; SENT_STACK_SLOTS as usize], stacks: vec![[0; 2]; SENT_STACK_SLOTS as usize] }
    }
}

fn slot(id: u64) -> usize {
    (id as u32 % SENT_STACK_SLOTS) as usize
}

impl StackIds {
    pub fn insert(&mut self, id: u64, StackId(stack): StackId) {
        let (ids, stacks) = (&mut self.ids[slot(id)], &mut self.stacks[slot(id)]);
        if ids[0] != id {
            (ids[1], stacks[1]) = (ids[0], stacks[0]);
        }
        (ids[0], stacks[0]) = (id, stack);
    }

    /// 0 is no id.
    #[inline]
    pub fn get(&self, id: u64) -> Option<StackId> {
        let age = self.ids[slot(id)].iter().position(|&known| known == id && id != 0)?;
        Some(StackId(self.stacks[slot(id)][age]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_keeps_its_last_two_ids_with_their_latest_stacks() {
        let (mut stacks, id) = (StackIds::default(), |round: u64| 7 + round * u64::from(SENT_STACK_SLOTS));
        for (round, stack) in [(0, 10), (1, 11), (2, 12), (2, 13)] {
            stacks.insert(id(round), StackId(stack));
        }
        assert_eq!([0, 1, 2].map(|round| stacks.get(id(round))), [None, Some(StackId(11)), Some(StackId(13))]);
    }
}
