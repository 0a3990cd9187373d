//! Telling BPF where an interpreter is, and placing its frames among the native ones.

use bytes::Buf;
use rustc_hash::FxHashMap;
use tracer_ebpf::python::Interpreter;
use tracer_ebpf::record;

use super::copied::Copied;
use super::unwinder::Native;
use crate::binary::{Location, Python, PythonCode};
use crate::capture::ebpf::errands::Errands;
use crate::event::Address;
use crate::symbolize::StackTable;

/// One address space's interpreter.
struct Running {
    minor: u8,
    /// The stack table's index of the module that it is in.
    code: u32,
    interpreter: Interpreter,
    objects: FxHashMap<u64, PythonCode>,
    /// By code object and instruction.
    locations: FxHashMap<(u64, u64), Option<Location>>,
}

pub struct Interpreters {
    errands: Errands,
    running: FxHashMap<u32, Running>,
    /// The entries for each thread's next stack.
    waiting: FxHashMap<u64, Vec<u8>>,
    keep_own_frames: bool,
}

impl Interpreters {
    pub fn new(errands: Errands, keep_own_frames: bool) -> Self {
        Self { errands, running: FxHashMap::default(), waiting: FxHashMap::default(), keep_own_frames }
    }

    /// `bias` is what the loader has added to the module's ELF addresses.
    pub fn add(&mut self, space: u32, code: u32, python: Python, bias: Address) {
        if let Python::Known { minor, runtime, layout } = python {
            self.start(space, minor, code, Interpreter { runtime: runtime.wrapping_add(bias), layout: *layout });
        }
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        if let Some(&Running { minor, code, interpreter, .. }) = self.running.get(&parent) {
            self.start(child, minor, code, interpreter);
        }
    }

    fn start(&mut self, space: u32, minor: u8, code: u32, interpreter: Interpreter) {
        // With a full map, this process's stacks stay native.
        if !self.running.contains_key(&space) && self.errands.add_interpreter(space, interpreter).is_ok() {
            let (objects, locations) = Default::default();
            self.running.insert(space, Running { minor, code, interpreter, objects, locations });
        }
    }

    pub fn remove(&mut self, space: u32) {
        if self.running.remove(&space).is_some() {
            self.errands.remove_interpreter(space);
        }
    }

    pub fn define(&mut self, record: &record::PythonCode, objects: &Copied) {
        if let Some(running) = self.running.get_mut(&record.header.space) {
            let objects = record.parts.map(|address| objects.from(address));
            running.objects.insert(record.key, PythonCode::decode(running.minor, objects, record.first_line as u32));
        }
    }

    pub fn expect(&mut self, thread: u64, entries: &[u8]) {
        self.waiting.insert(thread, entries.to_vec());
    }

    /// The frames of a stack, innermost first, with each Python frame inside the native call that evaluates it.
    pub fn merge(&mut self, record: &record::Stack, native: &[Native], table: &mut StackTable) -> Vec<Location> {
        let Some((entries, running)) =
            self.waiting.remove(&record.thread).zip(self.running.get_mut(&record.header.space))
        else {
            return native.iter().map(|frame| frame.location).collect();
        };
        let folded = Some(running.code).filter(|_| !self.keep_own_frames);
        let shown = |frame: &Native| (folded.is_none() || frame.location.code != folded).then_some(frame.location);
        let (mut merged, mut group, mut rest) = (Vec::new(), Vec::new(), native);
        for mut entry in entries.chunks_exact(16) {
            match (entry.get_u64_le(), entry.get_u64_le()) {
                (0, anchor) => {
                    // The frame that holds the anchor is the last one that starts at or below it.
                    let inner = rest.iter().take_while(|frame| frame.sp <= anchor).count().saturating_sub(1);
                    merged.extend(rest[..inner].iter().filter_map(shown).chain(group.drain(..)));
                    rest = &rest[inner..];
                }
                (key, instruction) => {
                    group.extend(*running.locations.entry((key, instruction)).or_insert_with(|| {
                        running.objects.get(&key)?.frame(instruction).map(|frame| table.named(frame))
                    }))
                }
            }
        }
        // Python frames without an anchor are the inner end of a chain that was too deep to follow to its entry.
        let inner = if group.is_empty() {
            0
        } else {
            rest.iter().take_while(|frame| frame.location.code != Some(running.code)).count()
        };
        merged
            .extend(rest[..inner].iter().filter_map(shown).chain(group).chain(rest[inner..].iter().filter_map(shown)));
        if merged.is_empty() { native.iter().map(|frame| frame.location).collect() } else { merged }
    }
}
