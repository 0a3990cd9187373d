//! Putting each stack together from the records that define it.

use rustc_hash::FxHashMap;
use tracer_ebpf::record;
use tracer_ebpf::unwind::End;

use super::copied::Copied;
use super::python::Interpreters;
use super::stack_ids::StackIds;
use super::unwinder::{Native, Unwinder};
use crate::binary::{CodeMap, Location};
use crate::capture::ebpf::errands::Errands;
use crate::event::StackId;
use crate::symbolize::StackTable;

pub struct StackReader {
    pub unwinder: Unwinder,
    pub interpreters: Interpreters,
    pub ids: StackIds,
    /// What each thread's next record refers to.
    copies: FxHashMap<u64, Copied>,
}

impl StackReader {
    pub fn new(errands: Errands, interpreter_frames: bool) -> Self {
        let (unwinder, interpreters) = (Unwinder::new(errands.clone()), Interpreters::new(errands, interpreter_frames));
        Self { unwinder, interpreters, ids: StackIds::default(), copies: FxHashMap::default() }
    }

    pub fn add_copy(&mut self, record: &record::Bytes, bytes: &[u8]) {
        self.copies.entry(record.thread).or_default().add(record.address, bytes);
    }

    pub fn take_copies(&mut self, thread: u64) -> Copied {
        self.copies.remove(&thread).unwrap_or_default()
    }

    pub fn define_code(&mut self, record: &record::PythonCode) {
        let objects = self.take_copies(record.thread);
        self.interpreters.define(record, &objects);
    }

    /// `generated` is the stack table's index for the code that has no file.
    pub fn define(&mut self, record: &record::Stack, walked: &[u8], code: &CodeMap, generated: Option<u32>) -> StackId {
        let rest = self.take_copies(record.thread);
        let (mut native, end) = self.unwinder.frames(record, walked, code, rest);
        native.drain(..frames_in_allocator(&native, &self.unwinder.table));
        for frame in &mut native {
            frame.location.code = frame.location.code.or(generated);
        }
        let table = &mut self.unwinder.table;
        let mut frames = self.interpreters.merge(record, &with_gaps(&native, end, generated), table);
        frames.retain(|&frame| frame != GAP);
        let stack = table.intern(&frames, end);
        self.ids.insert(record.id, stack);
        stack
    }
}

/// Stands for the frames that a walk may have missed.
const GAP: Location = Location { code: None, offset: u64::MAX };

/// A Python frame goes inside the last native one that starts below its anchor. Where the walk has stopped early, or has
/// guessed its way past generated code, that must be a gap and not the callee before it.
fn with_gaps(frames: &[Native], end: End, generated: Option<u32>) -> Vec<Native> {
    let with_gap = |(index, &frame): (usize, &Native)| {
        let is_cut = index + 1 == frames.len() && end != End::Complete;
        [Some(frame), (is_cut || frame.location.code == generated).then_some(Native { location: GAP, ..frame })]
    };
    frames.iter().enumerate().flat_map(with_gap).flatten().collect()
}

/// The stack of a large request is to end at the call of `malloc`, as that of any other block does.
fn frames_in_allocator(frames: &[Native], table: &StackTable) -> usize {
    /// `_int_malloc`, and the function that the program has called.
    const FRAMES: usize = 2;
    let is_large = |Location { code, offset }| Some(table.code(code?).module.as_ref()?.is_large_path(offset));
    if frames.len() > FRAMES && is_large(frames[0].location) == Some(true) { FRAMES } else { 0 }
}
