//! Unwinding a stopped thread from outside.

use rustc_hash::FxHashMap;
use tracer_ebpf::arch::Rule;
use tracer_ebpf::unwind::{End, MAX_FRAMES};

use super::python;
use super::space::Space;
use super::window::Window;
use crate::binary::Location;
use crate::capture::options::Options;
use crate::capture::python::{Native, locations};
use crate::event::StackId;
use crate::launch::tracee::Tracee;
use crate::symbolize::StackTable;

pub struct StackTaker {
    wanted: bool,
    keep_interpreter_frames: bool,
    pub table: StackTable,
    rules: FxHashMap<Location, Rule>,
}

impl StackTaker {
    pub fn new(options: &Options) -> Self {
        Self {
            wanted: options.stacks,
            keep_interpreter_frames: options.interpreter_frames,
            table: StackTable::default(),
            rules: FxHashMap::default(),
        }
    }

    pub fn take(&mut self, tracee: Tracee, space: &mut Space) -> Option<StackId> {
        let user = self.wanted.then(|| tracee.registers().ok())??;
        let mut registers = user.for_unwinding();
        let mut memory = Window::new(tracee);
        let mut frames = Vec::new();
        let end = loop {
            let location = space.code.locate(registers.ip);
            frames.push(Native { location, sp: registers.sp });
            match registers.step(self.rule(location), &mut memory) {
                Ok(()) if frames.len() == MAX_FRAMES => break End::TooDeep,
                Ok(()) => {}
                Err(end) => break end,
            }
        };
        // The stack is to end at the call of `malloc`, as a probed one does, and not deep inside it.
        let caller = frames.iter().position(|frame| !self.is_in_shared_allocator(frame.location));
        let native = &frames[caller.unwrap_or(0)..];
        // A whole stack that never enters the interpreter has no Python frames.
        let running =
            space.python.as_mut().filter(|it| end != End::Complete || native.iter().any(|frame| it.has(frame)));
        let merged = running.and_then(|running| {
            let entries =
                Some(python::entries(tracee, user.thread_pointer(), running)).filter(|all| !all.is_empty())?;
            Some(running.merge(entries, native, self.keep_interpreter_frames, &mut self.table))
        });
        Some(self.table.intern(&merged.unwrap_or_else(|| locations(native)), end))
    }

    fn is_in_shared_allocator(&self, location: Location) -> bool {
        location.code.map(|code| self.table.code(code)).is_some_and(|code| {
            code.module.as_ref().is_some_and(|module| module.survey.is_allocator()) && code.path.contains(".so")
        })
    }

    fn rule(&mut self, location: Location) -> Rule {
        let Some(module) = location.code.and_then(|code| self.table.code(code).module.as_ref()) else {
            return Rule::FRAME_POINTER;
        };
        *self.rules.entry(location).or_insert_with(|| module.rule(location.offset))
    }
}
