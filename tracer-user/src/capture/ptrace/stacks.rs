//! Unwinding a stopped thread from outside.

use rustc_hash::FxHashMap;
use tracer_ebpf::arch::Rule;
use tracer_ebpf::unwind::{End, MAX_FRAMES, Memory};

use crate::arch::PAGE;
use crate::binary::{CodeMap, Location};
use crate::event::{Address, StackId};
use crate::launch::tracee::Tracee;
use crate::symbolize::StackTable;

/// The page of a tracee's memory that was read last.
struct Window {
    tracee: Tracee,
    start: Option<Address>,
    bytes: [u8; PAGE as usize],
}

impl Memory for Window {
    fn word(&mut self, address: Address) -> Option<u64> {
        let start = address - address % PAGE;
        if self.start != Some(start) {
            self.start = self.tracee.read(start, &mut self.bytes).map(|()| start);
        }
        Some(u64::from_le_bytes(*self.bytes[(address - self.start?) as usize..].first_chunk()?))
    }
}

pub struct StackTaker {
    wanted: bool,
    pub table: StackTable,
    rules: FxHashMap<Location, Rule>,
}

impl StackTaker {
    pub fn new(wanted: bool) -> Self {
        Self { wanted, table: StackTable::default(), rules: FxHashMap::default() }
    }

    pub fn take(&mut self, tracee: Tracee, code: &CodeMap) -> Option<StackId> {
        let mut registers = self.wanted.then(|| tracee.registers().ok())??.for_unwinding();
        let mut memory = Window { tracee, start: None, bytes: [0; _] };
        let mut frames = Vec::new();
        let end = loop {
            let location = code.locate(registers.ip);
            frames.push(location);
            match registers.step(self.rule(location), &mut memory) {
                Ok(()) if frames.len() == MAX_FRAMES => break End::TooDeep,
                Ok(()) => {}
                Err(end) => break end,
            }
        };
        // The stack is to end at the call of `malloc`, as a probed one does, and not deep inside it.
        let caller = frames.iter().position(|&location| !self.is_in_shared_allocator(location));
        Some(self.table.intern(&frames[caller.unwrap_or(0)..], end))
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
