//! Turning `.eh_frame` into the compact rules that BPF can follow.

use bytes::Buf;
use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice,
    FrameDescriptionEntry, LittleEndian, UnwindContext, UnwindSection,
};
use object::Object;
use tracer_ebpf::arch::{Rule, rule_kind};

use super::elf::{Elf, contents, section_address};
use super::go::GoTable;
use super::limits::{Claim, Kept};
use crate::arch;

/// The start-up code at an entry point often has no unwind information, and is never longer than this.
const ENTRY_BYTES: u64 = 128;
/// An entry is run from its start for each address, and the common part is parsed again for each function.
const MAX_FUNCTION_BYTES: usize = 1 << 20;
const MAX_COMMON_BYTES: u32 = 256;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub struct UnwindTable {
    frames: Kept,
    bases: BaseAddresses,
    index: Index,
    entry: u64,
    go: Option<GoTable>,
}

enum Index {
    Header(Kept),
    /// Static programs have no `.eh_frame_hdr`: the start of each function, and the offset of its entry.
    Scanned {
        starts: Vec<(u64, usize)>,
        _claim: Claim,
    },
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Self {
        let section = |name| section_address(elf, name).zip(contents(elf, name).ok());
        let (frames_address, frames) = section(".eh_frame").unwrap_or_default();
        let bases = BaseAddresses::default().set_eh_frame(frames_address);
        let (bases, index) = match section(".eh_frame_hdr") {
            Some((address, header)) => (bases.set_eh_frame_hdr(address), Index::Header(header)),
            None => (bases.clone(), scan(&EhFrame::new(&frames, LittleEndian), &bases)),
        };
        Self { frames, bases, index, entry: elf.entry(), go: GoTable::read(elf) }
    }

    pub fn rule(&self, address: u64) -> Rule {
        if let Some(rule) = self.go.as_ref().and_then(|go| go.rule(address)) {
            return rule;
        }
        let mut frames = EhFrame::new(&self.frames, LittleEndian);
        frames.set_vendor(arch::DWARF_VENDOR);
        match self.function(&frames, address) {
            Some(function) if function.is_signal_trampoline() => Rule::of_kind(rule_kind::SIGNAL),
            Some(function) if function.entry_len() > MAX_FUNCTION_BYTES => Rule::of_kind(rule_kind::UNSUPPORTED),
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
                let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, size_of::<u64>() as u8).ok()?;
                header.table()?.fde_for_address(frames, &self.bases, address, common_part).ok()
            }
            Index::Scanned { starts, .. } => {
                let (_, offset) = starts[starts.partition_point(|&(start, _)| start <= address).checked_sub(1)?];
                let function = frames.fde_from_offset(&self.bases, EhFrameOffset(offset), common_part).ok()?;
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
        arch::rule_of_row(row, address, |expression| {
            Some(expression.get(frames).ok()?.operations(function.cie().encoding()))
        })
    }
}

fn common_part<'a>(
    frames: &EhFrame<Slice<'a>>,
    bases: &BaseAddresses,
    offset: EhFrameOffset,
) -> gimli::Result<CommonInformationEntry<Slice<'a>>> {
    let length = gimli::Section::reader(frames).get(offset.0..).and_then(|mut entry| entry.try_get_u32_le().ok());
    match length {
        Some(..=MAX_COMMON_BYTES) => frames.cie_from_offset(bases, offset),
        _ => Err(gimli::Error::UnsupportedOffset),
    }
}

fn scan(frames: &EhFrame<Slice>, bases: &BaseAddresses) -> Index {
    let (mut starts, mut claim) = (Vec::new(), Claim::default());
    let mut entries = frames.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(common_part)
            && claim.grow(size_of::<(u64, usize)>() as u64).is_ok()
        {
            starts.push((function.initial_address(), function.offset()));
        }
    }
    starts.sort_unstable();
    Index::Scanned { starts, _claim: claim }
}
