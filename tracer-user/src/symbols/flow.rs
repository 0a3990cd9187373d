//! Following the control flow of a function in its file.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use object::read::elf::Sym;
use object::{LittleEndian, Object, ReadRef, RelocationTarget};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::{Elf, Segment, segments};

const MAX_BLOCKS: usize = 4000;
/// From further away, a panic leads to every function that there is.
const NEARBY_BLOCKS: usize = 16;
const MAX_RELOCATIONS: usize = 1 << 22;
const BLOCK_BYTES: usize = 1024;
const LONGEST_INSTRUCTION: usize = 15;

/// Where a jump or call leads.
#[derive(Clone)]
enum Target {
    Local(u64),
    Import(Vec<u8>),
    Unknown,
}

pub struct Explorer<'a, 'data> {
    elf: &'a Elf<'data>,
    segments: Vec<Segment>,
    /// What the loader writes into each slot of the global offset table.
    slots: Option<FxHashMap<u64, Target>>,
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
        let (start, end) = self.segments.iter().find_map(|segment| {
            let start = segment.offsets.start.checked_add(address.checked_sub(segment.elf_address)?)?;
            segment.offsets.contains(&start).then_some((start, segment.offsets.end))
        })?;
        Some((start, self.elf.data().read_bytes_at(start, (most as u64).min(end - start)).ok()?))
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
            for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
                let position = instruction.ip().wrapping_sub(start);
                if position as usize > BLOCK_BYTES - LONGEST_INSTRUCTION {
                    waiting.push_back(instruction.ip());
                    break;
                }
                let flow = instruction.flow_control();
                if !seen.insert(instruction.ip()) || matches!(flow, FlowControl::Exception | FlowControl::Interrupt) {
                    break;
                }
                let jumps = matches!(flow, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch);
                let calls = matches!(flow, FlowControl::Call | FlowControl::IndirectCall);
                if flow == FlowControl::Return {
                    paths.returns.push(offset + position);
                } else if jumps || flow == FlowControl::ConditionalBranch || (calls && into_calls) {
                    match self.target(&instruction) {
                        Target::Local(address) => waiting.push_back(address),
                        Target::Import(name) => paths.imports.push(name),
                        Target::Unknown => paths.lost |= !calls,
                    }
                }
                if jumps || flow == FlowControl::Return {
                    break;
                }
            }
        }
        Paths { lost: true, ..paths }
    }

    fn target(&mut self, instruction: &Instruction) -> Target {
        if instruction.near_branch_target() != 0 {
            return Target::Local(instruction.near_branch_target());
        }
        let slots = self.slots.get_or_insert_with(|| read_slots(self.elf));
        let slot = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
        slot.and_then(|slot| slots.get(&slot)).cloned().unwrap_or(Target::Unknown)
    }
}

fn read_slots(elf: &Elf) -> FxHashMap<u64, Target> {
    let symbols = elf.elf_dynamic_symbol_table();
    let target = |relocation: object::Relocation| {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            return Some(Target::Local(relocation.addend() as u64));
        };
        let symbol = symbols.symbol(index).ok()?;
        Some(match symbol.is_undefined(LittleEndian) {
            true => Target::Import(symbol.name(LittleEndian, symbols.strings()).ok()?.to_vec()),
            false => Target::Local(symbol.st_value(LittleEndian)),
        })
    };
    elf.dynamic_relocations()
        .into_iter()
        .flatten()
        .take(MAX_RELOCATIONS)
        .filter_map(|(slot, relocation)| Some((slot, target(relocation)?)))
        .collect()
}
