//! The anonymous memory that is counted more than once, because forked address spaces share it.

use rustc_hash::FxHashMap;

use super::window::scale_to;
use crate::event::SpaceId;

#[derive(Clone, Copy, Default)]
pub struct Part {
    /// A space cannot share more than it inherited, or than it has.
    pub at_most: u64,
    pub sampled: u64,
}

#[derive(Default)]
pub struct Duplicates {
    parts: FxHashMap<SpaceId, Part>,
    sum: Part,
}

impl Duplicates {
    pub fn sum(&self) -> Part {
        self.sum
    }

    pub fn of(&self, space: SpaceId) -> Option<Part> {
        self.parts.get(&space).copied()
    }

    pub fn set(&mut self, space: SpaceId, part: Part) {
        let before = self.parts.insert(space, part).unwrap_or_default();
        self.sum.at_most = self.sum.at_most + part.at_most - before.at_most;
        self.sum.sampled = self.sum.sampled + part.sampled - before.sampled;
    }

    /// The space shares no more than this.
    pub fn cap(&mut self, space: SpaceId, bytes: u64) {
        if let Some(part) = self.of(space).filter(|part| part.at_most.max(part.sampled) > bytes) {
            self.set(space, Part { at_most: part.at_most.min(bytes), sampled: part.sampled.min(bytes) });
        }
    }

    pub fn remove(&mut self, space: SpaceId) {
        self.cap(space, 0);
        self.parts.remove(&space);
    }

    /// A sample gives only the sum, of which each space takes its share.
    pub fn sample(&mut self, bytes: u64) {
        self.sum.sampled = bytes.min(self.sum.at_most);
        self.parts.values_mut().for_each(|part| part.sampled = part.at_most);
        scale_to(self.parts.values_mut().map(|part| &mut part.sampled), self.sum.sampled);
    }
}
