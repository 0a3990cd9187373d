//! Finishing the stacks that BPF could not, and giving it the rules that it lacked.

use bytes::Buf;
use rustc_hash::FxHashMap;
use tracer_ebpf::arch::Rule;
use tracer_ebpf::record::Stack;
use tracer_ebpf::unwind::{End, MAX_FRAMES};
use zerocopy::TryFromBytes;

use super::copied::Copied;
use crate::binary::{CodeMap, Location};
use crate::capture::ebpf::errands::Errands;
use crate::capture::python::Native;
use crate::symbolize::StackTable;

pub struct Unwinder {
    pub table: StackTable,
    errands: Errands,
    /// The key under which BPF looks for each file's rules. It is learnt from the first rule that is missed there.
    file_keys: FxHashMap<u32, u64>,
    /// With the key under which BPF has it, or 0.
    rules: FxHashMap<Location, (Rule, u64)>,
}

impl Unwinder {
    pub fn new(errands: Errands) -> Self {
        let (table, file_keys, rules) = Default::default();
        Self { table, errands, file_keys, rules }
    }

    /// All the frames of a stack, innermost first. `walked` are those that BPF has found.
    pub fn frames(&mut self, record: &Stack, walked: &[u8], code: &CodeMap, mut rest: Copied) -> (Vec<Native>, End) {
        let walked = walked.chunks_exact(8).map(|mut frame| record.unpack(frame.get_u64_le()));
        let mut frames: Vec<_> = walked.map(|(address, sp)| Native { location: code.locate(address), sp }).collect();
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
                Ok(()) if frames.len() == MAX_FRAMES => end = End::TooDeep,
                Ok(()) => {
                    if registers.ip.wrapping_add(1) == record.trampoline {
                        registers.ip = record.hidden_return.wrapping_sub(1);
                    }
                    location = code.locate(registers.ip);
                    frames.push(Native { location, sp: registers.sp });
                }
                Err(why) => end = why,
            }
        }
        (frames, end)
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
            let _ = self.errands.add_rule(file_key, location.offset, *rule);
        }
        *rule
    }
}
