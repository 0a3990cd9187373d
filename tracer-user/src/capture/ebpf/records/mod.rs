//! Turning the records in the ring into events.

pub mod buffers;
mod copied;
pub mod decode;
mod found;
mod known_files;
mod large;
mod levels;
pub mod losses;
mod mappings;
pub mod python;
pub mod ring;
mod roll_call;
mod stack_ids;
pub mod stack_reader;
mod tasks;
pub mod unwinder;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::record::Task;

use self::buffers::Buffers;
use self::decode::Notice;
use self::known_files::KnownFiles;
use self::levels::Levels;
use self::losses::Losses;
use self::roll_call::RollCall;
use self::stack_reader::StackReader;
use super::probes::prober::Kernel;
use crate::arch::page_size;
use crate::binary::CodeMap;
use crate::capture::files::Files;
use crate::event::{Event, ProcessEvent, Resize, SharingEvent, Sink, Span, ThreadKey};

#[derive(Default)]
struct Space {
    /// A process that uses it.
    pid: u32,
    /// Whether its probes were placed before it ran.
    held: bool,
    /// Forks share it until one of them maps code.
    code: Arc<CodeMap>,
    /// The stack table's index for the code that it generates.
    generated: Option<u32>,
    latest_ns: u64,
    /// Its anonymous memory is worth a probe on large requests.
    is_large: bool,
}

struct Process {
    pid: u32,
    space: u32,
    /// A time at which it had that pid.
    seen_ns: u64,
}

impl From<&Task> for Process {
    fn from(task: &Task) -> Self {
        Self { pid: task.pid, space: task.header.space, seen_ns: task.time }
    }
}

/// Each with whether it is accessible.
type Mappings = Arc<[(Span, bool)]>;

/// What is still to be read of the address spaces that `adopt` has found.
#[derive(Default)]
pub struct Found {
    pub count: u64,
    /// The latest, if its mappings are not known yet. No later record can be understood without them.
    pub undescribed: Option<u32>,
    /// Those whose pages are not known yet, and their forks, each with the mappings that can have any.
    unread: Vec<(u32, Mappings)>,
}

/// What the records so far have said of files, code and processes.
pub struct Tracker {
    pub stacks: StackReader,
    pub losses: Losses,
    pub buffers: Buffers,
    pub levels: Levels,
    kernel: Kernel,
    /// Whether the allocator is probed.
    pub heap: bool,
    files: Files,
    known_files: KnownFiles,
    spaces: FxHashMap<u32, Space>,
    /// The live ones.
    processes: FxHashMap<u32, Process>,
    pub found: Found,
    roll_call: Option<RollCall>,
    /// Those that have become large, and have had no probe on large requests yet.
    grown: FxHashSet<u32>,
}

impl Tracker {
    pub fn new(
        kernel: Kernel,
        stacks: StackReader,
        losses: Losses,
        buffers: Buffers,
        files: Files,
        heap: bool,
    ) -> Self {
        let (levels, known_files, spaces, processes, found, roll_call, grown) = Default::default();
        Self {
            stacks,
            losses,
            buffers,
            levels,
            kernel,
            heap,
            files,
            known_files,
            spaces,
            processes,
            found,
            roll_call,
            grown,
        }
    }

    #[inline]
    pub fn take(&mut self, record: &[u8], sink: &mut impl Sink) {
        let header = decode::header(record);
        self.levels.catch_up(header.runs, sink);
        if let Some((class, mark)) = decode::loss_mark(header) {
            self.losses.note_mark(class, mark, sink);
        }
        match decode::event(record, |id| self.stacks.ids.get(id)) {
            // Probes that are being removed see only some calls.
            Some((_, Event::Heap(..))) if !self.heap => {}
            Some((time_ns, event)) => sink.accept(time_ns, event),
            None => self.take_notice(decode::notice(record), sink),
        }
    }

    fn take_notice(&mut self, notice: Notice, sink: &mut impl Sink) {
        match notice {
            Notice::Level(record) => {
                self.note_size(&record);
                self.levels.take_level(record, decode::cause(&record, |id| self.stacks.ids.get(id)), sink);
            }
            Notice::Charge(record) => self.levels.take_charge(record, sink),
            Notice::Tick => self.roll_call.iter_mut().for_each(RollCall::hear_tick),
            Notice::Call(record) => self.call(record, sink),
            Notice::Region(record) => self.region(record, sink),
            Notice::Task(record) => self.task(record, sink),
            Notice::SpaceGone(record) => {
                self.remove_space(record.header.space, record.time, Some(record.mapped_pages * page_size()), sink);
            }
            Notice::File(id, description) => self.known_files.insert(id, self.files.introduce(description, sink)),
            Notice::SharedFile(record) => {
                let bytes = record.pages * page_size();
                let Some(inode) = self.known_files.shrunk(record.file, bytes) else { return };
                let cause = if record.header.detail == 0 { Resize::Shrunk } else { Resize::ShrunkOutside };
                sink.accept(record.time, Event::Sharing(SharingEvent::MemoryFile { inode, bytes, cause }));
            }
            Notice::Buffer(record) => self.buffers.take(record, sink),
            Notice::Bytes(record, bytes) => self.stacks.add_copy(&record, bytes),
            Notice::Stack(record, walked) => {
                let space = self.spaces.entry(record.header.space).or_default();
                let stack = self.stacks.define(&record, walked, &space.code, space.generated);
                sink.accept(0, Event::Process(ProcessEvent::Has { thread: ThreadKey(record.thread as u32), stack }));
            }
            Notice::PythonFrames(record, entries) => self.stacks.interpreters.expect(record.thread, entries),
            Notice::PythonCode(record) => self.stacks.define_code(&record),
        }
    }
}
