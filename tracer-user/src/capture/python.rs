//! One address space's CPython, and placing its frames among the native ones.

use rustc_hash::FxHashMap;
use tracer_ebpf::python::Interpreter;

use crate::binary::{Location, Module, Python, PythonCode, PythonVersion};
use crate::event::{Address, Event, ProcessEvent, Runtime, Sink};
use crate::symbolize::StackTable;

/// One frame of machine code.
#[derive(Clone, Copy)]
pub struct Native {
    pub location: Location,
    pub sp: Address,
}

#[derive(Clone, Copy)]
pub enum Entry {
    /// A Python frame: the key of its code object, and the index of its instruction.
    Frame(u64, u64),
    /// An address in the native frame that evaluates the frames since the last anchor.
    Anchor(Address),
}

pub struct Running {
    version: PythonVersion,
    /// The stack table's index of the module that it is in.
    code: u32,
    pub interpreter: Interpreter,
    objects: FxHashMap<u64, PythonCode>,
    /// By code object and instruction.
    locations: FxHashMap<(u64, u64), Option<Location>>,
}

impl Running {
    /// The interpreter in a module whose code from `offset` on has been mapped at `start`. Its ways are reported.
    pub fn find(module: &Module, code: u32, start: Address, offset: u64, sink: &mut impl Sink) -> Option<Self> {
        let Python::Known { version, runtime } = module.survey.python? else {
            sink.accept(0, Event::Process(ProcessEvent::Uses(Runtime::UnknownPython)));
            return None;
        };
        if version.is_free_threaded {
            sink.accept(0, Event::Process(ProcessEvent::Uses(Runtime::FreeThreadedPython)));
        }
        let runtime = runtime.wrapping_add(module.bias(start, offset)?);
        let (interpreter, (objects, locations)) =
            (Interpreter { runtime, layout: *version.layout }, Default::default());
        Some(Self { version, code, interpreter, objects, locations })
    }

    pub fn fork(&self) -> Self {
        Self { objects: FxHashMap::default(), locations: FxHashMap::default(), ..*self }
    }

    pub fn has(&self, frame: &Native) -> bool {
        frame.location.code == Some(self.code)
    }

    pub fn knows(&self, key: u64) -> bool {
        self.objects.contains_key(&key)
    }

    pub fn define(&mut self, key: u64, parts: [&[u8]; 4], first_line: u64) {
        self.objects.insert(key, PythonCode::decode(self.version, parts, first_line as u32));
    }

    /// The frames of a stack, innermost first, with each Python frame inside the native call that evaluates it.
    pub fn merge(
        &mut self,
        entries: impl IntoIterator<Item = Entry>,
        native: &[Native],
        keep_own_frames: bool,
        table: &mut StackTable,
    ) -> Vec<Location> {
        let own = Some(self.code);
        let shown = |frame: &Native| (keep_own_frames || frame.location.code != own).then_some(frame.location);
        let (mut merged, mut group, mut rest) = (Vec::new(), Vec::new(), native);
        for entry in entries {
            match entry {
                Entry::Anchor(anchor) => {
                    // The last frame that starts at or below the anchor holds it, unless the native stack ends before that.
                    let below = rest.iter().take_while(|frame| frame.sp <= anchor).count();
                    let inner = below - usize::from(rest[..below].last().is_some_and(|frame| self.has(frame)));
                    merged.extend(rest[..inner].iter().filter_map(shown).chain(group.drain(..)));
                    rest = &rest[inner..];
                }
                Entry::Frame(key, instruction) => group.extend(
                    *self
                        .locations
                        .entry((key, instruction))
                        .or_insert_with(|| self.objects.get(&key)?.frame(instruction).map(|frame| table.named(frame))),
                ),
            }
        }
        // Python frames without an anchor are the inner end of a chain that was too deep to follow to its entry.
        let inner = if group.is_empty() { 0 } else { rest.iter().take_while(|frame| !self.has(frame)).count() };
        merged
            .extend(rest[..inner].iter().filter_map(shown).chain(group).chain(rest[inner..].iter().filter_map(shown)));
        if merged.is_empty() { locations(native) } else { merged }
    }
}

pub fn locations(native: &[Native]) -> Vec<Location> {
    native.iter().map(|frame| frame.location).collect()
}
