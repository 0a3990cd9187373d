//! Following the mappings: those that a space comes with, and the calls that change them.

use std::sync::Arc;

use tracer_ebpf::call::Call;

use super::calls::Pending;
use super::memory_files::Segment;
use super::reading::Occasion;
use super::tree::Tree;
use crate::arch::PAGE;
use crate::capture::files::Known;
use crate::capture::syscall::Syscall;
use crate::event::{Backing, Event, MapEvent, NewMapping, Purpose, Scope, SpaceId, Span};
use crate::host::description::Description;
use crate::host::snapshot::{self, Region};
use crate::launch::tracee::Tracee;
use crate::metric::Quality;

const UNREADABLE: &str = "a process does not let its mappings be read";

fn length(span: &Span) -> u64 {
    span.end.saturating_sub(span.start)
}

impl Tree {
    /// Reports the mappings that the process has now. `fresh` says that `exec` has just made them all.
    pub fn describe(&mut self, pid: u32, fresh: bool) {
        let (id, thread) = (self.processes[&pid].space, self.processes[&pid].threads[0]);
        let regions = snapshot::regions(pid).unwrap_or_default();
        if regions.is_empty() {
            self.events.doubt(pid, Scope::Virtual, Quality::Incomplete, UNREADABLE);
        }
        let program = std::fs::read_link(format!("/proc/{thread}/exe")).ok();
        for Region { mut mapping, file, code_offset } in regions {
            let is_program = file.as_ref().map(|file| &file.path) == program.as_ref();
            let mut known = file.map(|file| self.files.introduce(file, &mut self.events));
            if let Some(known) = &known {
                (mapping.backing, mapping.huge_page) = (known.source.backing, known.source.huge_page);
            }
            match mapping.purpose {
                Purpose::MainStack => _ = self.space_of(pid).map(|space| space.main_stack = Some(mapping.span.clone())),
                _ if fresh => mapping.purpose = Purpose::Image,
                // With no blocks to set against it, the allocator's memory is not slack.
                Purpose::Allocator => mapping.purpose = Purpose::General,
                _ => {}
            }
            let span = mapping.span.clone();
            self.change_mappings(id, MapEvent::Existing(mapping));
            if let Some((known, offset)) = known.as_mut().zip(code_offset) {
                self.map_code(pid, Some(known), span, offset, is_program);
            }
        }
    }

    pub fn enter_mapping(&mut self, pid: u32, call: Syscall) -> Option<Pending> {
        let space = self.space_of(pid)?;
        let (id, first) = (space.id, call.arguments[0]);
        let event = call.event()?;
        let released = match &event {
            MapEvent::Map { mapping, fixed: true } if call.call == Call::Mmap => length(&mapping.span),
            MapEvent::Map { fixed: true, .. } | MapEvent::Detach(_) => space.counters.mapped,
            MapEvent::Unmap(span) | MapEvent::Discard(span) => length(span),
            MapEvent::Remap { from, to, fixed, .. } => {
                length(from).saturating_sub(length(to)) + if *fixed { length(to) } else { 0 }
            }
            MapEvent::Break { .. } if first != 0 => space.program_break.saturating_sub(first),
            _ => 0,
        };
        if released > 0 && space.release(released) {
            self.read(Occasion::Release);
        }
        let space = self.spaces.get_mut(&id)?;
        space.releases_under_way += 1;
        // Another thread may be given these addresses before this one's call is seen to return.
        if let MapEvent::Unmap(span) | MapEvent::Remap { from: span, keep_source: false, .. } = &event {
            space.residency.close(span);
        }
        Some(Pending::Mapping { space: id, call })
    }

    pub fn leave_mapping(&mut self, pid: u32, tracee: Tracee, id: SpaceId, mut call: Syscall, result: Option<u64>) {
        let Some(space) = self.spaces.get_mut(&id) else { return };
        let Some(result) = result else {
            if let Some(MapEvent::Unmap(span) | MapEvent::Remap { from: span, .. }) = call.event() {
                space.residency.open(&span);
            }
            return;
        };
        call.result = result;
        if matches!(call.call, Call::Mmap | Call::Shmat) || (call.call == Call::Brk && result > space.program_break) {
            call.stack = self.stacks.take(tracee, &space.code);
        }
        let [first, _, _, flags, descriptor, _] = call.arguments;
        let mut known = None;
        if call.call == Call::Mmap && flags & libc::MAP_ANONYMOUS as u64 == 0 {
            let file = Description::of_link(&tracee.descriptor(descriptor));
            known = file.map(|file| self.files.introduce(file, &mut self.events));
            call.source = known.as_ref().map(|known| known.source);
            if known.is_none() {
                self.events.doubt(pid, Scope::Virtual, Quality::Approximate, UNREADABLE);
            }
        } else if let Some(segment) = (call.call == Call::Shmat).then(|| Segment::find(first)).flatten() {
            call.segment_bytes = segment.size;
            self.memory_files.note_segment(first, &segment, id, &mut self.files, &mut self.events);
        }
        call.event().into_iter().for_each(|event| self.change_mappings(id, event));
        if let Some((span, offset)) = call.code() {
            self.map_code(pid, known.as_mut(), span, offset, false);
        }
    }

    pub fn change_mappings(&mut self, id: SpaceId, event: MapEvent) {
        let Some(space) = self.spaces.get_mut(&id) else { return };
        match &event {
            MapEvent::Map { mapping, .. } | MapEvent::Existing(mapping) => {
                let NewMapping { span, backing, purpose, .. } = mapping;
                space.residency.close(span);
                if mapping.accessible {
                    space.residency.open(span);
                }
                if *backing == Backing::SharedAnonymous && !matches!(purpose, Purpose::Segment(_)) {
                    space.shared_anonymous_bytes += length(span);
                }
            }
            MapEvent::Protect { span, accessible: true } => space.residency.open(span),
            MapEvent::Discard(span) | MapEvent::Remap { to: span, keep_source: false, .. } => {
                space.residency.empty(span)
            }
            MapEvent::Remap { from, to, .. } => [from, to].into_iter().for_each(|span| space.residency.empty(span)),
            MapEvent::Break { address, .. } => {
                let ends = [std::mem::replace(&mut space.program_break, *address), *address];
                let [old, new] = ends.map(|end| end.next_multiple_of(PAGE));
                space.residency.close(&(new..old));
                space.residency.empty(&(old..new));
            }
            _ => {}
        }
        self.events.send(Event::Map(id, event));
    }

    fn map_code(&mut self, pid: u32, known: Option<&mut Known>, span: Span, offset: u64, is_program: bool) {
        let thread = self.processes[&pid].threads[0];
        let code = known.map(|known| self.files.code(known, thread, &span, &mut self.stacks.table, &mut self.events));
        if let Some(space) = self.space_of(pid) {
            Arc::make_mut(&mut space.code).map(span, code, offset);
        }
        let Some(module) = code.and_then(|code| self.stacks.table.code(code).module.clone()) else { return };
        if module.survey.is_sanitizer {
            self.let_go(pid, "a sanitizer's leak check fails under ptrace");
        } else if is_program && module.survey.calls_ptrace {
            self.let_go(pid, "a program needs ptrace for itself");
        }
    }
}
