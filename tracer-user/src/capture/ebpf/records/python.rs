//! Telling BPF where each interpreter is, and taking the Python frames that it sends.

use bytes::Buf;
use rustc_hash::FxHashMap;
use tracer_ebpf::record;

use super::copied::Copied;
use crate::binary::Location;
use crate::capture::ebpf::errands::Errands;
use crate::capture::python::{self, Entry, Native, Running};
use crate::symbolize::StackTable;

pub struct Interpreters {
    errands: Errands,
    running: FxHashMap<u32, Running>,
    /// The entries for each thread's next stack.
    waiting: FxHashMap<u64, Vec<Entry>>,
    keep_own_frames: bool,
}

impl Interpreters {
    pub fn new(errands: Errands, keep_own_frames: bool) -> Self {
        Self { errands, running: FxHashMap::default(), waiting: FxHashMap::default(), keep_own_frames }
    }

    pub fn add(&mut self, space: u32, running: Running) {
        // With a full map, this process's stacks stay native.
        if !self.running.contains_key(&space) && self.errands.add_interpreter(space, running.interpreter).is_ok() {
            self.running.insert(space, running);
        }
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        if let Some(running) = self.running.get(&parent) {
            self.add(child, running.fork());
        }
    }

    pub fn remove(&mut self, space: u32) {
        if self.running.remove(&space).is_some() {
            self.errands.remove_interpreter(space);
        }
    }

    pub fn define(&mut self, record: &record::PythonCode, objects: &Copied) {
        if let Some(running) = self.running.get_mut(&record.header.space) {
            running.define(record.key, record.parts.map(|address| objects.from(address)), record.first_line);
        }
    }

    pub fn expect(&mut self, thread: u64, entries: &[u8]) {
        let decode = |mut entry: &[u8]| match (entry.get_u64_le(), entry.get_u64_le()) {
            (0, anchor) => Entry::Anchor(anchor),
            (key, instruction) => Entry::Frame(key, instruction),
        };
        self.waiting.insert(thread, entries.chunks_exact(16).map(decode).collect());
    }

    /// All the frames of a stack, innermost first.
    pub fn merge(&mut self, record: &record::Stack, native: &[Native], table: &mut StackTable) -> Vec<Location> {
        match self.waiting.remove(&record.thread).zip(self.running.get_mut(&record.header.space)) {
            Some((entries, running)) => running.merge(entries, native, self.keep_own_frames, table),
            None => python::locations(native),
        }
    }
}
