//! Following the control flow of a function in its file.

use std::ops::Range;

use object::read::elf::Sym;
use object::{LittleEndian, Object, ReadRef, RelocationTarget};
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::{Elf, Segment, segments};
use crate::arch::{self, Flow, Goal};

const MAX_BLOCKS: usize = 4000;
/// From further away, a panic leads to every function that there is.
const NEARBY_BLOCKS: usize = 16;
const MAX_RELOCATIONS: usize = 1 << 22;
const BLOCK_BYTES: usize = 1024;

/// Where a jump or call leads.
#[derive(Clone)]
enum Destination {
    Local(u64),
    Import(Vec<u8>),
}

pub struct Explorer<'a, 'data> {
    elf: &'a Elf<'data>,
    segments: Vec<Segment>,
    /// What the loader writes into each slot of the global offset table.
    slots: Option<FxHashMap<u64, Destination>>,
}

#[derive(Default)]
struct Paths {
    /// File offsets.
    returns: Vec<u64>,
    imports: Vec<Vec<u8>>,
    /// A jump leads to a place that only the running program knows.
    lost: bool,
}

impl<'a, 'data> Explorer<'a, 'data> {
    pub fn new(elf: &'a Elf<'data>) -> Self {
        Self { elf, segments: segments(elf), slots: None }
    }

    /// The file offset of an ELF address, and up to `most` bytes from there.
    pub fn code(&self, address: u64, most: usize) -> Option<(u64, &'data [u8])> {
        let Range { start, end } = self.segments.iter().find_map(|segment| segment.rest_from(address))?;
        Some((start, self.elf.data().read_bytes_at(start, (most as u64).min(end - start)).ok()?))
    }

    /// The ELF address that the loader writes into a pointer, if it relocates that one.
    pub fn relocated(&mut self, pointer: u64) -> Option<u64> {
        match self.destination(Goal::Slot(pointer))? {
            Destination::Local(address) => Some(address),
            Destination::Import(_) => None,
        }
    }

    /// Whether the loader writes the function's address anywhere, as it does for a library's calls of its own exports.
    pub fn has_slot(&mut self, function: u64) -> bool {
        self.slots().values().any(|destination| matches!(*destination, Destination::Local(at) if at == function))
    }

    /// The `ret` instructions by which the function can return, and whether that is all of them. Functions that it
    /// jumps to are part of it, except for those at `others`.
    pub fn returns(&mut self, entry: u64, others: &FxHashSet<u64>) -> (Vec<u64>, bool) {
        let paths = self.explore(entry, others.clone(), false);
        (paths.returns, !paths.lost)
    }

    /// Whether the function, or one that it calls soon, uses any of these functions of another module.
    pub fn reaches_import(&mut self, entry: u64, names: &[&str]) -> bool {
        let imports = self.explore(entry, FxHashSet::default(), true).imports;
        names.iter().any(|name| imports.iter().any(|import| import == name.as_bytes()))
    }

    fn explore(&mut self, entry: u64, mut seen: FxHashSet<u64>, into_calls: bool) -> Paths {
        let (mut paths, mut waiting) = (Paths::default(), std::collections::VecDeque::from([entry]));
        for _ in 0..if into_calls { NEARBY_BLOCKS } else { MAX_BLOCKS } {
            let Some(start) = waiting.pop_front() else { return paths };
            let Some((offset, code)) = self.code(start, BLOCK_BYTES) else { continue };
            for (address, flow) in arch::flows(code, start) {
                let position = address.wrapping_sub(start);
                if position as usize > BLOCK_BYTES - arch::LONGEST_INSTRUCTION {
                    waiting.push_back(address);
                    break;
                }
                if !seen.insert(address) {
                    break;
                }
                match flow {
                    Flow::Return => paths.returns.push(offset + position),
                    Flow::Call(_) if !into_calls => {}
                    Flow::Jump(goal) | Flow::Branch(goal) | Flow::Call(goal) => match self.destination(goal) {
                        Some(Destination::Local(address)) => waiting.push_back(address),
                        Some(Destination::Import(name)) => paths.imports.push(name),
                        None => paths.lost |= !matches!(flow, Flow::Call(_)),
                    },
                    Flow::Next | Flow::Trap => {}
                }
                if matches!(flow, Flow::Return | Flow::Jump(_) | Flow::Trap) {
                    break;
                }
            }
        }
        Paths { lost: true, ..paths }
    }

    fn destination(&mut self, goal: Goal) -> Option<Destination> {
        match goal {
            Goal::Direct(address) => Some(Destination::Local(address)),
            Goal::Slot(slot) => self.slots().get(&slot).cloned(),
            Goal::Computed => None,
        }
    }

    fn slots(&mut self) -> &FxHashMap<u64, Destination> {
        self.slots.get_or_insert_with(|| read_slots(self.elf))
    }
}

fn read_slots(elf: &Elf) -> FxHashMap<u64, Destination> {
    let symbols = elf.elf_dynamic_symbol_table();
    let target = |relocation: object::Relocation| {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            return Some(Destination::Local(relocation.addend() as u64));
        };
        let symbol = symbols.symbol(index).ok()?;
        Some(match symbol.is_undefined(LittleEndian) {
            true => Destination::Import(symbol.name(LittleEndian, symbols.strings()).ok()?.to_vec()),
            false => Destination::Local(symbol.st_value(LittleEndian)),
        })
    };
    elf.dynamic_relocations()
        .into_iter()
        .flatten()
        .take(MAX_RELOCATIONS)
        .filter_map(|(slot, relocation)| Some((slot, target(relocation)?)))
        .collect()
}
