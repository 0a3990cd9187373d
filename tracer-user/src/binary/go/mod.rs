//! Go's own table of functions, which a stripped binary keeps: names, lines and frame sizes (Go 1.18 and later).

mod module;

use std::ffi::CStr;

use bytes::Buf;
use tracer_ebpf::arch::{Rule, rule_kind};

use self::module::GoModule;
use super::elf::{Elf, loaded};
use super::flow::Explorer;
use super::limits::{Kept, MAX_NAME_BYTES};
use crate::arch;

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// For the lines, files or frame sizes of one function.
const MAX_VALUE_BYTES: usize = 1 << 20;
const OUTERMOST: [&str; 5] =
    ["runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "runtime.morestack"];
const SWITCHING: [&str; 2] = ["runtime.systemstack", "runtime.asmcgocall"];

/// Indices of the words in the header, and in the record of a function.
mod header {
    pub const FUNCTIONS: usize = 1;
    pub const NAMES: usize = 4;
    pub const UNITS: usize = 5;
    pub const FILES: usize = 6;
    pub const VALUES: usize = 7;
    pub const INDEX: usize = 8;
}
mod field {
    pub const NAME: usize = 1;
    pub const FRAME_SIZES: usize = 4;
    pub const FILES: usize = 5;
    pub const LINES: usize = 6;
    pub const UNIT: usize = 8;
}

pub struct GoTable {
    data: Kept,
    header: [usize; 9],
    text: u64,
}

struct Function<'a> {
    table: &'a GoTable,
    record: usize,
    /// Of the wanted address, from the function's start.
    offset: u64,
}

impl GoTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let (explorer, mut candidates) = (Explorer::new(elf), module::candidates(elf).into_iter());
        let (header, GoModule { table, text }) = candidates.find_map(|module| {
            let (_, mut words) = explorer.code(module.table.start, 72).filter(|(_, words)| words.len() == 72)?;
            let header: [usize; 9] = std::array::from_fn(|_| words.get_u64_le() as usize);
            MAGICS.contains(&(header[0] as u32)).then_some((header, module))
        })?;
        let data = loaded(elf, table).filter(|data| header[header::FUNCTIONS] < data.len())?;
        Some(Self { data, header, text })
    }

    fn bytes(&self, part: usize, offset: usize) -> Option<&[u8]> {
        self.data.get(self.header[part].checked_add(offset)?..)
    }

    fn word(&self, part: usize, offset: usize) -> Option<usize> {
        self.bytes(part, offset)?.try_get_u32_le().ok().map(|word| word as usize)
    }

    fn string(&self, part: usize, offset: usize) -> Option<String> {
        let bytes = self.bytes(part, offset)?.chunks(MAX_NAME_BYTES).next()?;
        Some(String::from_utf8_lossy(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)).into_owned())
    }

    /// The index has a start and a record for each function, and ends with the end of the last.
    fn function(&self, address: u64) -> Option<Function<'_>> {
        let (wanted, count) = (address.checked_sub(self.text)?, self.header[header::FUNCTIONS]);
        let (index, _) = self.bytes(header::INDEX, 0)?.get(..(count + 1) * 8)?.as_chunks::<8>();
        let start = |entry: &[u8; 8]| u64::from((&entry[..]).get_u32_le());
        let entry = index[..count].get(index.partition_point(|entry| start(entry) <= wanted).checked_sub(1)?)?;
        Some(Function { table: self, record: (&entry[4..]).get_u32_le() as usize, offset: wanted - start(entry) })
    }

    /// The function, with the file and line where they are known.
    pub fn describe(&self, address: u64) -> Option<(String, Option<(String, u32)>)> {
        let function = self.function(address)?;
        let source = || {
            let unit = function.field(field::UNIT)? + usize::try_from(function.value(field::FILES)?).ok()?;
            Some((
                self.string(header::FILES, self.word(header::UNITS, unit * 4)?)?,
                function.value(field::LINES)?.try_into().ok()?,
            ))
        };
        Some((function.name()?, source()))
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let function = self.function(address)?;
        let (name, size) = (function.name()?, function.value(field::FRAME_SIZES)?);
        Some(match name.as_str() {
            name if OUTERMOST.contains(&name) => Rule::of_kind(rule_kind::OUTERMOST),
            name if SWITCHING.contains(&name) => arch::go_switch_rule(size)?,
            _ => arch::go_rule(size)?,
        })
    }
}

impl Function<'_> {
    fn field(&self, index: usize) -> Option<usize> {
        self.table.word(header::INDEX, self.record + 4 * index)
    }

    fn name(&self) -> Option<String> {
        self.table.string(header::NAMES, self.field(field::NAME)?)
    }

    /// Looks the address up in a table of pairs of varints: a zigzag change of the value, and a length of code.
    fn value(&self, table: usize) -> Option<i32> {
        let table = self.table.bytes(header::VALUES, self.field(table).filter(|&offset| offset != 0)?)?;
        let mut reader = gimli::EndianSlice::new(table.chunks(MAX_VALUE_BYTES).next()?, gimli::LittleEndian);
        let mut next = || gimli::leb128::read::unsigned(&mut reader).ok();
        // Lengths count the shortest instruction, whose size is in the header.
        let quantum = u64::from((self.table.header[0] >> 48) as u8).max(1);
        let (mut value, mut end) = (-1i32, 0u64);
        while end <= self.offset {
            let change = next().filter(|&change| change != 0 || end == 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.checked_add(next()?.checked_mul(quantum)?)?;
        }
        Some(value)
    }
}
