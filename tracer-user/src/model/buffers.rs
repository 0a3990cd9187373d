//! Kernel memory that holds the tree's data: pipes, sockets and inodes. And the descriptors, which a limit must allow for.

use rustc_hash::FxHashMap;

use crate::event::{KernelEvent, SpaceId};

/// What the kernel itself reckons for an inode on tmpfs, with its name.
const INODE_BYTES: u64 = 1 << 10;

#[derive(Default)]
pub struct Buffers {
    /// Each one's latest size, and how many spaces list it.
    all: FxHashMap<u64, (u64, u32)>,
    listed: FxHashMap<SpaceId, Vec<u64>>,
    buffer_bytes: u64,
    inodes: u64,
    /// The fewest that each space has had, and how many it has.
    descriptors: FxHashMap<SpaceId, [u64; 2]>,
    pub most_descriptors: u64,
}

impl Buffers {
    pub fn bytes(&self) -> u64 {
        self.buffer_bytes + self.inodes * INODE_BYTES
    }

    pub fn apply(&mut self, event: KernelEvent) {
        match event {
            KernelEvent::Inodes(count) => self.inodes = count,
            KernelEvent::Descriptors(space, count) => self.count_descriptors(space, count),
            KernelEvent::Buffers(space, buffers) => {
                self.remove_list(space);
                for &(id, bytes) in &buffers {
                    let (size, spaces) = self.all.entry(id).or_default();
                    self.buffer_bytes = self.buffer_bytes + bytes - std::mem::replace(size, bytes);
                    *spaces += 1;
                }
                self.listed.insert(space, buffers.into_iter().map(|(id, _)| id).collect());
            }
        }
    }

    /// What spaces start with may be the same ones, which a fork has passed on. What they add is their own.
    fn count_descriptors(&mut self, space: SpaceId, count: u64) {
        if count == 0 && !self.descriptors.contains_key(&space) {
            return;
        }
        let [fewest, now] = self.descriptors.entry(space).or_insert([count; 2]);
        (*fewest, *now) = (count.min(*fewest), count);
        let inherited = self.descriptors.values().map(|&[fewest, _]| fewest).fold(0, u64::max);
        let added: u64 = self.descriptors.values().map(|[fewest, now]| now - fewest).sum();
        self.most_descriptors = self.most_descriptors.max(inherited + added);
    }

    pub fn remove_space(&mut self, space: SpaceId) {
        self.descriptors.remove(&space);
        self.remove_list(space);
    }

    fn remove_list(&mut self, space: SpaceId) {
        for id in self.listed.remove(&space).into_iter().flatten() {
            let (bytes, spaces) = self.all.get_mut(&id).expect("a buffer stays for as long as it is listed");
            *spaces -= 1;
            if *spaces == 0 {
                self.buffer_bytes -= *bytes;
                self.all.remove(&id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_that_forks_inherit_count_once() {
        let mut buffers = Buffers::default();
        for (space, count) in [(1, 300), (2, 300), (3, 300), (2, 1300), (3, 2300), (3, 0)] {
            buffers.apply(KernelEvent::Descriptors(SpaceId(space), count));
        }
        assert_eq!(buffers.most_descriptors, 3300);
    }
}
