//! Finishing the stacks that BPF could not, and giving it the rules that it lacked.

use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashMap;
use tracer_ebpf::record::Stack;
use tracer_ebpf::state::RuleKey;
use tracer_ebpf::unwind::{End, MAX_FRAMES, Memory, Rule};
use zerocopy::TryFromBytes;

use super::programs::Plain;
use crate::event::{Address, StackId};
use crate::symbols::{CodeMap, Cut, Location, StackTable};

/// Pieces of a target's memory, in rising order.
#[derive(Default)]
pub struct Copied {
    pub bytes: Vec<u8>,
    /// Each piece's address, and where it starts in `bytes`.
    pieces: Vec<(Address, usize)>,
}

impl Copied {
    pub fn add(&mut self, address: Address, bytes: &[u8]) {
        // A copy whose closing record was lost must not run into the next one.
        if self.pieces.last().is_some_and(|&(last, _)| address <= last) {
            *self = Self::default();
        }
        self.pieces.push((address, self.bytes.len()));
        self.bytes.extend_from_slice(bytes);
    }
}

impl Memory for Copied {
    fn word(&mut self, address: Address) -> Option<u64> {
        let next = self.pieces.partition_point(|&(start, _)| start <= address);
        let (start, first) = self.pieces[next.checked_sub(1)?];
        let piece = &self.bytes[first..self.pieces.get(next).map_or(self.bytes.len(), |&(_, end)| end)];
        Some(u64::from_le_bytes(*piece.get((address - start) as usize..)?.first_chunk()?))
    }
}

pub struct Unwinder {
    pub table: StackTable,
    kernel_rules: HashMap<MapData, Plain<RuleKey>, u64>,
    /// The key under which BPF looks for each file's rules. It is learnt from the first rule that is missed there.
    file_keys: FxHashMap<u32, u64>,
    /// With the key under which BPF has it, or 0.
    rules: FxHashMap<Location, (Rule, u64)>,
    frames: Vec<Location>,
}

impl Unwinder {
    pub fn new(kernel_rules: HashMap<MapData, Plain<RuleKey>, u64>) -> Self {
        let (table, file_keys, rules, frames) = Default::default();
        Self { table, kernel_rules, file_keys, rules, frames }
    }

    /// `addresses` are the frames that BPF has walked.
    pub fn stack(
        &mut self,
        record: &Stack,
        addresses: impl Iterator<Item = Address>,
        code: &CodeMap,
        mut rest: Copied,
    ) -> StackId {
        self.frames.clear();
        self.frames.extend(addresses.map(|address| code.locate(address)));
        let mut end = End::try_read_from_bytes(&[record.header.detail]).unwrap_or(End::Unreadable);
        let mut registers = record.registers;
        let mut location = code.locate(registers.ip);
        if end == End::RuleMissing && record.file_key != 0 {
            match location.code {
                Some(file) => drop(self.file_keys.insert(file, record.file_key)),
                None => log::debug!("code at {:#x} has a file that was not seen being mapped", registers.ip),
            }
        }
        while end == End::RuleMissing {
            match registers.step(self.rule(location), &mut rest) {
                Ok(()) if self.frames.len() == MAX_FRAMES => end = End::TooDeep,
                Ok(()) => {
                    location = code.locate(registers.ip);
                    self.frames.push(location);
                }
                Err(why) => end = why,
            }
        }
        self.table.intern(&self.frames, Cut::of(end))
    }

    fn rule(&mut self, location: Location) -> Rule {
        let Some(file) = location.code else { return Rule::FRAME_POINTER };
        let (rule, given_key) = self.rules.entry(location).or_insert_with(|| {
            (
                self.table
                    .code(file)
                    .module
                    .as_ref()
                    .map_or(Rule::FRAME_POINTER, |module| module.rule(location.offset)),
                0,
            )
        });
        if let Some(&file_key) = self.file_keys.get(&file).filter(|&key| key != given_key) {
            *given_key = file_key;
            // With a full map, stacks through this place go on arriving as copies: slower, and as right.
            let _ = self.kernel_rules.insert(Plain(RuleKey { file_key, offset: location.offset }), rule.to_bits(), 0);
        }
        *rule
    }
}
