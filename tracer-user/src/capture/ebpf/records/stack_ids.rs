//! The stacks behind BPF's ids.

use rustc_hash::FxHashMap;
use tracer_ebpf::state::SENT_STACK_SLOTS;

use crate::event::StackId;

/// BPF remembers one id in each slot, and defines any other anew before it uses it. So this needs only that one, and the
/// one before it for records that were on their way, however many stacks there are.
#[derive(Default)]
pub struct StackIds(FxHashMap<u32, [(u64, StackId); 2]>);

impl StackIds {
    pub fn insert(&mut self, id: u64, stack: StackId) {
        let [latest, earlier] = self.0.entry(id as u32 % SENT_STACK_SLOTS).or_insert([(id, stack); 2]);
        if latest.0 != id {
            *earlier = *latest;
        }
        *latest = (id, stack);
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<StackId> {
        self.0.get(&(id as u32 % SENT_STACK_SLOTS))?.iter().find(|(known, _)| *known == id).map(|&(_, stack)| stack)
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
