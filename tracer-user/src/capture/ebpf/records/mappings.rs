//! Records about files and mappings.

use std::sync::Arc;

use tracer_ebpf::record::{Call, Region, call_flag};

use super::{Tracker, decode};
use crate::arch::page_size;
use crate::binary::Code;
use crate::capture::python::Running;
use crate::event::{Event, MapEvent, Resize, Runtime, SharingEvent, Sink, SpaceId, Span};
use crate::symbolize::PerfMap;

impl Tracker {
    pub(super) fn call(&mut self, record: Call, sink: &mut impl Sink) {
        let space = SpaceId(record.header.space);
        let source = self.known_files.get(record.file).map(|known| known.source);
        let call = decode::syscall(&record, source, self.stacks.ids.get(record.stack));
        if let Some(source) = source.filter(|_| record.header.detail & call_flag::FOLLOWS_FILE != 0) {
            let written = |most_bytes| Resize::Written { space, most_bytes, stack: call.stack };
            let (bytes, cause) = (record.file_pages * page_size(), call.most_written().map_or(Resize::Found, written));
            self.known_files.follow(record.file, source.inode, bytes);
            sink.accept(record.time, Event::Sharing(SharingEvent::MemoryFile { inode: source.inode, bytes, cause }));
        }
        let is_new = record.header.detail & call_flag::GOES_ON == 0;
        if let Some(event) = call.event().filter(|_| is_new) {
            sink.accept(record.time, Event::Map(space, event));
        }
        let (anon_pages, backed_pages) = (record.populated_anon.into(), record.populated_backed.into());
        if anon_pages + backed_pages > 0 && call.most_written().is_none() {
            let Span { start, end } = call.span();
            let span = end.min(start.saturating_add(record.populated_before * page_size()))..end;
            let populate = MapEvent::Populate { span, anon_pages, backed_pages, stack: call.stack };
            sink.accept(record.time, Event::Map(space, populate));
        }
        if let Some((span, offset)) = call.code().filter(|_| is_new) {
            self.spaces.entry(space.0).or_default().latest_ns = record.time;
            let code = self.map_code(space.0, record.file, span, offset, sink);
            if let Some(code) = code.filter(|_| record.header.detail & call_flag::PAUSED == 0) {
                self.probe_late(space.0, code, sink);
            }
        }
    }

    pub(super) fn region(&mut self, record: Region, sink: &mut impl Sink) {
        let region = decode::region(&record, self.known_files.get(record.file).map(|known| known.source));
        let (id, span) = (record.header.space, region.mapping.span.clone());
        let (is_vdso, code_offset) = (region.is_vdso(), region.code_offset());
        sink.accept(0, Event::Map(SpaceId(id), MapEvent::Existing(region.mapping)));
        if is_vdso {
            self.add_kernel_code(id, span, sink);
        } else if let Some(code) = code_offset.and_then(|offset| self.map_code(id, record.file, span, offset, sink))
            && !self.spaces[&id].held
        {
            self.probe_late(id, code, sink);
        }
    }

    fn map_code(&mut self, id: u32, file: u64, span: Span, offset: u64, sink: &mut impl Sink) -> Option<u32> {
        let space = self.spaces.entry(id).or_default();
        let known = self.known_files.get(file);
        let code = known.map(|known| self.files.code(known, space.pid, &span, &mut self.stacks.unwinder.table, sink));
        self.add_code(id, code, span, offset, sink);
        code
    }

    pub(super) fn add_kernel_code(&mut self, id: u32, span: Span, sink: &mut impl Sink) {
        let code = self.stacks.unwinder.table.kernel_code();
        self.add_code(id, Some(code), span, 0, sink);
    }

    pub(super) fn add_code(&mut self, id: u32, code: Option<u32>, span: Span, offset: u64, sink: &mut impl Sink) {
        let (space, table) = (self.spaces.entry(id).or_default(), &mut self.stacks.unwinder.table);
        Arc::make_mut(&mut space.code).map(span.clone(), code, offset);
        let Some((code, Code { path, module: Some(module) })) = code.map(|code| (code, table.code(code))) else {
            return;
        };
        if let Some(python) = Running::find(module, code, span.start, offset, sink) {
            self.stacks.interpreters.add(id, python);
        }
        if space.generated.is_none() && Runtime::of_file(path.as_ref().as_ref()).is_some_and(Runtime::has_jit) {
            space.generated = PerfMap::of(space.pid).map(|map| table.add_generated(map));
        }
    }
}
