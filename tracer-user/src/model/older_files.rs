//! The memory files that the targets' cgroup filled before the trace. It is charged for them beside the footprint.

use crate::profile::Composition;

/// The kernel's own statistics lag by less than this.
const LEAST_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct OlderFiles {
    /// The shared memory that is the tree's own, now.
    pub own_bytes: u64,
    /// What the cgroup had beyond that at the latest reading.
    read_bytes: u64,
    /// The start of that reading, and the same at its first one. A file that goes between a reading and the events
    /// after it would look like an older one, but those cannot grow during a start.
    first: (Option<u64>, u64),
}

impl OlderFiles {
    /// `start` is the number of the one that is running, if any is.
    pub fn read(&mut self, shmem_bytes: u64, start: Option<u64>) {
        self.read_bytes = shmem_bytes.saturating_sub(self.own_bytes);
        if start.is_none() || start != self.first.0 {
            self.first = (start, self.read_bytes);
        }
    }

    /// What the tree maps of them is in the footprint already.
    #[inline]
    pub fn beside(&self, footprint: &Composition) -> u64 {
        let bytes = (self.own_bytes + self.read_bytes).saturating_sub(footprint.shmem_bytes).min(self.read_bytes);
        Some(bytes.min(self.first.1)).filter(|&bytes| bytes >= LEAST_BYTES).unwrap_or(0)
    }
}
