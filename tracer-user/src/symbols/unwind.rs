//! Turning `.eh_frame` into the compact rules that BPF can follow.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, FrameDescriptionEntry,
    LittleEndian, Operation, Register, RegisterRule, UnwindContext, UnwindSection, X86_64,
};
use object::{Object, ObjectSection};
use tracer_ebpf::unwind::{Rule, rule_kind};

use super::go::GoTable;
use super::module::Elf;

/// The start-up code at an entry point often has no unwind information, and is never longer than this.
const ENTRY_BYTES: u64 = 128;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub struct UnwindTable {
    frames: Vec<u8>,
    bases: BaseAddresses,
    index: Index,
    entry: u64,
    go: Option<GoTable>,
}

enum Index {
    Header(Vec<u8>),
    /// Static programs have no `.eh_frame_hdr`: the start of each function, and the offset of its entry.
    Scanned(Vec<(u64, usize)>),
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Self {
        let section = |name| {
            elf.section_by_name(name).and_then(|section| Some((section.address(), section.data().ok()?.to_vec())))
        };
        let (frames_address, frames) = section(".eh_frame").unwrap_or_default();
        let bases = BaseAddresses::default().set_eh_frame(frames_address);
        let (bases, index) = match section(".eh_frame_hdr") {
            Some((address, header)) => (bases.set_eh_frame_hdr(address), Index::Header(header)),
            None => (bases.clone(), Index::Scanned(scan(&EhFrame::new(&frames, LittleEndian), &bases))),
        };
        Self { frames, bases, index, entry: elf.entry(), go: GoTable::read(elf) }
    }

    pub fn rule(&self, address: u64) -> Rule {
        if let Some(rule) = self.go.as_ref().and_then(|go| go.rule(address)) {
            return rule;
        }
        let frames = EhFrame::new(&self.frames, LittleEndian);
        match self.function(&frames, address) {
            Some(function) if function.is_signal_trampoline() => Rule::of_kind(rule_kind::SIGNAL),
            Some(function) => {
                self.translate(&frames, &function, address).unwrap_or(Rule::of_kind(rule_kind::UNSUPPORTED))
            }
            None if self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_BYTES => {
                Rule::of_kind(rule_kind::OUTERMOST)
            }
            None => Rule::FRAME_POINTER,
        }
    }

    fn function<'a>(&'a self, frames: &EhFrame<Slice<'a>>, address: u64) -> Option<FrameDescriptionEntry<Slice<'a>>> {
        match &self.index {
            Index::Header(header) => {
                let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, 8).ok()?;
                header.table()?.fde_for_address(frames, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            Index::Scanned(starts) => {
                let (_, offset) = starts[starts.partition_point(|&(start, _)| start <= address).checked_sub(1)?];
                let function =
                    frames.fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
                function.contains(address).then_some(function)
            }
        }
    }

    fn translate<'a>(
        &self,
        frames: &EhFrame<Slice<'a>>,
        function: &FrameDescriptionEntry<Slice<'a>>,
        address: u64,
    ) -> Option<Rule> {
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(frames, &self.bases, &mut context, address).ok()?;
        match row.register(X86_64::RA) {
            None | Some(RegisterRule::Undefined) => return Some(Rule::of_kind(rule_kind::OUTERMOST)),
            Some(RegisterRule::Offset(-8)) => {}
            Some(_) => return None,
        }
        let slot = |register: Register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) if offset < 0 && offset % 8 == 0 => offset.unsigned_abs() / 8,
            _ => 0,
        };
        let (kind, offset) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (rule_kind::SP, offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (rule_kind::BP, offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBX, offset } => (rule_kind::BX, offset),
            CfaRule::RegisterAndOffset { .. } => return None,
            CfaRule::Expression(expression) => {
                let mut steps = expression.get(frames).ok()?.operations(function.cie().encoding());
                match [steps.next().ok()??, steps.next().ok()??] {
                    [Operation::RegisterOffset { register: X86_64::RBP, offset, .. }, Operation::Deref { .. }] => {
                        (rule_kind::REALIGNED, offset)
                    }
                    // A PLT entry is 16 bytes long, and has pushed one word once it is 11 bytes in.
                    [
                        Operation::RegisterOffset { register: X86_64::RSP, offset: 8, .. },
                        Operation::RegisterOffset { register: X86_64::RA, .. },
                    ] => (rule_kind::SP, if address % 16 >= 11 { 16 } else { 8 }),
                    _ => return None,
                }
            }
        };
        let (bp_slot, bx_slot) = (slot(X86_64::RBP).try_into().ok()?, slot(X86_64::RBX).try_into().unwrap_or(0));
        Some(Rule { offset: offset.try_into().ok()?, bp_slot, bx_slot, kind })
    }
}

fn scan(frames: &EhFrame<Slice>, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut starts = Vec::new();
    let mut entries = frames.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            starts.push((function.initial_address(), function.offset()));
        }
    }
    starts.sort_unstable();
    starts
}
