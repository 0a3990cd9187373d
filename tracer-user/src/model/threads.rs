//! What threads are called, and one thread for each stack.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::{StackId, ThreadKey};

/// A thread's blocks can outlive it, so this many of those that have ended keep their names.
const ENDED_KEPT: usize = 4096;

#[derive(Default)]
pub struct Threads {
    /// Each with whether it has ended.
    names: FxHashMap<ThreadKey, (Arc<str>, bool)>,
    ended: VecDeque<ThreadKey>,
    /// By [`StackId`]. No thread has the key 0.
    of_stacks: Vec<ThreadKey>,
}

impl Threads {
    pub fn rename(&mut self, thread: ThreadKey, name: Arc<str>) {
        self.names.insert(thread, (name, false));
    }

    pub fn end(&mut self, thread: ThreadKey) {
        self.names.entry(thread).and_modify(|(_, has_ended)| *has_ended = true);
        self.ended.push_back(thread);
        for oldest in self.ended.drain(..self.ended.len().saturating_sub(ENDED_KEPT)) {
            // Its key may be another's by now.
            if self.names.get(&oldest).is_some_and(|&(_, has_ended)| has_ended) {
                self.names.remove(&oldest);
            }
        }
    }

    pub fn note_stack(&mut self, thread: ThreadKey, StackId(stack): StackId) {
        self.of_stacks.resize(self.of_stacks.len().max(stack as usize + 1), ThreadKey(0));
        self.of_stacks[stack as usize] = thread;
    }

    pub fn with_stack(&self, StackId(stack): StackId) -> Option<ThreadKey> {
        self.of_stacks.get(stack as usize).copied()
    }

    pub fn name(&self, thread: ThreadKey) -> Option<String> {
        self.names.get(&thread).map(|(name, _)| name.to_string())
    }
}
