//! Following what is mapped: files, code and shared memory.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use tracer_ebpf::call::Call;

use super::memory_files::{MemoryFiles, Segment};
use super::processes::Processes;
use super::stacks::StackTaker;
use crate::binary::Library;
use crate::capture::files::{Files, Known};
use crate::capture::options::Options;
use crate::capture::python::Running;
use crate::capture::syscall::Syscall;
use crate::event::{Doubt, MapEvent, Purpose, SpaceId, Span, Untraced};
use crate::host::description::Description;
use crate::host::snapshot;
use crate::launch::tracee::Tracee;

pub struct Mappings {
    files: Files,
    pub memory_files: MemoryFiles,
    pub stacks: StackTaker,
}

impl Mappings {
    pub fn new(library: Arc<Library>, options: &Options) -> Self {
        Self { files: Files::new(library), memory_files: MemoryFiles::default(), stacks: StackTaker::new(options) }
    }

    /// Reports the mappings that the process has now. `fresh` says that `exec` has just made them all.
    ///
    /// Here and below, the result says why the process must be let go, if it must.
    pub fn describe(&mut self, all: &mut Processes, pid: u32, fresh: bool) -> Option<Untraced> {
        let (id, regions, mut untraced) = (all.by_pid[&pid].space, snapshot::regions(pid).unwrap_or_default(), None);
        if regions.is_empty() {
            all.events.doubt(pid, Doubt::MappingsHidden);
        }
        let program = std::fs::read_link(format!("/proc/{}/exe", all.reader(pid))).ok();
        for region in regions {
            if let Some(space) = all.space_of(pid).filter(|_| region.is_vdso()) {
                let code = self.stacks.table.kernel_code();
                Arc::make_mut(&mut space.code).map(region.mapping.span.clone(), Some(code), 0);
            }
            let (is_program, code_offset) =
                (region.file.as_ref().map(|file| &file.path) == program.as_ref(), region.code_offset());
            let (mut mapping, mut known) = self.files.existing(region, &mut all.events);
            match mapping.purpose {
                Purpose::MainStack => _ = all.space_of(pid).map(|space| space.main_stack = Some(mapping.span.clone())),
                _ if fresh => mapping.purpose = Purpose::Image,
                // With no blocks to set against it, the allocator's memory is not slack.
                Purpose::Allocator => mapping.purpose = Purpose::General,
                _ => {}
            }
            let span = mapping.span.clone();
            all.change_mappings(id, MapEvent::Existing(mapping));
            if let Some((known, offset)) = known.as_mut().zip(code_offset) {
                untraced = untraced.or(self.map_code(all, pid, Some(known), span, offset, is_program));
            }
        }
        if !fresh {
            snapshot::locks(all.reader(pid)).into_iter().for_each(|lock| all.change_mappings(id, lock));
        }
        untraced
    }

    /// For a call that has changed the mappings of the space `id`.
    pub fn apply(
        &mut self,
        all: &mut Processes,
        pid: u32,
        tracee: Tracee,
        id: SpaceId,
        mut call: Syscall,
    ) -> Option<Untraced> {
        let space = all.spaces.get_mut(&id)?;
        if matches!(call.call, Call::Mmap | Call::Shmat | Call::Mlock | Call::Mlock2 | Call::Mlockall)
            || (call.call == Call::Brk && call.result > space.program_break)
        {
            call.stack = self.stacks.take(tracee, space);
        }
        let (first, mut known) = (call.arguments[0], None);
        if let Some(descriptor) = call.mapped_descriptor() {
            let file = Description::of_link(&tracee.descriptor(descriptor as u64));
            known = file.map(|file| self.files.introduce(file, &mut all.events));
            call.source = known.as_ref().map(|known| known.source);
            if known.is_none() {
                all.events.doubt(pid, Doubt::MappedFileHidden);
            }
        } else if let Some(segment) = (call.call == Call::Shmat).then(|| Segment::find(first)).flatten() {
            call.segment_bytes = segment.size;
            call.source = Some(self.memory_files.note_segment(first, &segment, id, &mut self.files, &mut all.events));
        }
        all.change_mappings(id, call.event()?);
        let (span, offset) = call.code()?;
        self.map_code(all, pid, known.as_mut(), span, offset, false)
    }

    fn map_code(
        &mut self,
        all: &mut Processes,
        pid: u32,
        known: Option<&mut Known>,
        span: Span,
        offset: u64,
        is_program: bool,
    ) -> Option<Untraced> {
        let (thread, table) = (all.reader(pid), &mut self.stacks.table);
        let code = known.map(|known| self.files.code(known, thread, &span, table, &mut all.events));
        Arc::make_mut(&mut all.space_of(pid)?.code).map(span.clone(), code, offset);
        let module = table.code(code?).module.as_ref()?;
        if let Some(python) = Running::find(module, code?, span.start, offset, &mut all.events) {
            all.space_of(pid)?.python.get_or_insert(python);
        }
        let survey = &module.survey;
        let is_mark =
            || matches!(&*snapshot::command(thread), [name, verb, ..] if name.contains("tracer") && verb == "mark");
        let is_debugger = is_program && survey.calls_ptrace && !is_mark();
        survey.is_sanitizer.then_some(Untraced::Sanitizer).or(is_debugger.then_some(Untraced::IsDebugger))
    }

    /// Follows the file behind a link in `/proc`, if it is in memory.
    pub fn note_file(&mut self, all: &mut Processes, pid: u32, link: PathBuf) {
        if let Some(process) = all.by_pid.get(&pid) {
            self.memory_files.note(link, process.space, &mut self.files, &mut all.events);
        }
    }

    /// Follows the memory files that a process has come with, and may write to.
    pub fn note_descriptors(&mut self, all: &mut Processes, pid: u32) {
        for entry in std::fs::read_dir(format!("/proc/{}/fd", all.reader(pid))).into_iter().flatten().flatten() {
            // The mode of the link itself says how the file was opened.
            if entry.metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0) {
                self.note_file(all, pid, entry.path());
            }
        }
    }
}
