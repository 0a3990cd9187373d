//! Reading an ELF file that may be malformed, huge, or changing meanwhile.
//!
//! Nothing is mapped, so a file that shrinks cannot raise SIGBUS, and every read is paid for before it is made.

use std::cell::Cell;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use object::elf::{self, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{CompressedData, CompressionFormat, LittleEndian, Object, ObjectSection, ReadCache, ReadRef};

use super::limits::Kept;
use crate::arch;
use crate::host::file::NotCode;
use crate::metric::size;

/// For one look at the headers, symbols, relocations and code of one file.
const MAX_LOOK_BYTES: u64 = 1 << 30;
/// What a read costs beyond its bytes, so that many short ones are bounded too.
const READ_COST: u64 = 64;
/// The most that the cache reads in search of the end of a string.
const STRING_BYTES: u64 = 4096;
const MAX_SECTION_BYTES: u64 = 512 << 20;
const PIECE_BYTES: usize = 64 << 10;
const MAX_PROGRAM_HEADERS: usize = 1024;
pub const MAX_BUILD_ID_BYTES: usize = 64;

pub type Elf<'a> = ElfFile64<'a, LittleEndian, &'a Source<'a>>;

/// Runs `read` on a parsed ELF file, which can be for another processor. Its result is dropped if a limit kept anything from it.
pub fn with_elf<T>(file: &File, read: impl FnOnce(&Elf) -> T) -> Result<T> {
    let source = Source { file, cache: ReadCache::new(Cursor { file, position: 0 }), spent: Cell::new(0) };
    ensure!(FileHeader64::<LittleEndian>::parse(&source).is_ok_and(FileHeader::is_little_endian), NotCode);
    let result = Elf::parse(&source).context("a binary is malformed").and_then(|elf| {
        let count = elf.elf_program_headers().len();
        ensure!(count <= MAX_PROGRAM_HEADERS, "a binary has more than {MAX_PROGRAM_HEADERS} program headers");
        Ok(read(&elf))
    });
    ensure!(source.pay(0).is_ok(), "a binary has more than {} of headers and symbols", size(MAX_LOOK_BYTES));
    result
}

/// Whether its code is for this processor.
pub fn is_native(elf: &Elf) -> bool {
    elf.elf_header().e_machine(LittleEndian) == arch::ELF_MACHINE
}

pub struct Source<'a> {
    file: &'a File,
    cache: ReadCache<Cursor<'a>>,
    spent: Cell<u64>,
}

impl Source<'_> {
    fn pay(&self, bytes: u64) -> Result<(), ()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() <= MAX_LOOK_BYTES { Ok(()) } else { Err(()) }
    }
}

impl<'a> ReadRef<'a> for &'a Source<'a> {
    fn len(self) -> Result<u64, ()> {
        self.cache.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size > 0 && offset.saturating_add(size) > self.len()? {
            return Err(());
        }
        self.pay(READ_COST + size)?;
        self.cache.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.pay(READ_COST)?;
        let string = self.cache.read_bytes_at_until(range, delimiter);
        self.pay(string.map_or(STRING_BYTES, |string| string.len() as u64)).and(string)
    }
}

/// Has a position of its own, so that threads can share the descriptor.
struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&length| self.position += length as u64)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.file.metadata()?.len().saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}

/// A loadable segment. An *offset* counts in the file, and an *ELF address* is what the file's own tables use.
pub struct Segment {
    pub offsets: Range<u64>,
    pub elf_address: u64,
}

impl Segment {
    /// The offsets from an ELF address in it to its end.
    pub fn rest_from(&self, address: u64) -> Option<Range<u64>> {
        let start = self.offsets.start.checked_add(address.checked_sub(self.elf_address)?)?;
        self.offsets.contains(&start).then_some(start..self.offsets.end)
    }
}

pub fn segments(elf: &Elf) -> Vec<Segment> {
    let loads = elf.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
    let segment = |header: &ProgramHeader64<LittleEndian>| {
        let (offset, size) = header.file_range(LittleEndian);
        Segment { offsets: offset..offset.saturating_add(size), elf_address: header.p_vaddr(LittleEndian) }
    };
    loads.map(segment).collect()
}

/// The contents of a section, unpacked. One that the file lacks is empty.
pub fn contents(elf: &Elf, name: &str) -> Result<Kept> {
    let Some(section) = elf.section_by_name(name) else { return Ok(Kept::default()) };
    let range = section.compressed_file_range()?;
    let (format, uncompressed_size) = (range.format, range.uncompressed_size);
    ensure!(
        range.compressed_size.max(uncompressed_size) <= MAX_SECTION_BYTES,
        "{name} is larger than {}",
        size(MAX_SECTION_BYTES)
    );
    let stored = keep(elf, range.offset, range.compressed_size, name)?;
    if format == CompressionFormat::None {
        return Ok(stored);
    }
    let packed = CompressedData { format, data: &stored, uncompressed_size };
    Kept::make(uncompressed_size, || Ok(packed.decompress()?.into_owned()))
}

/// What one segment has at these ELF addresses, within the limit for a section.
pub fn loaded(elf: &Elf, addresses: Range<u64>) -> Option<Kept> {
    let length = addresses.end.checked_sub(addresses.start).filter(|&length| length <= MAX_SECTION_BYTES)?;
    let rest = segments(elf).iter().find_map(|segment| segment.rest_from(addresses.start))?;
    keep(elf, rest.start, length.min(rest.end - rest.start), "a segment").ok()
}

fn keep(elf: &Elf, offset: u64, length: u64, what: &str) -> Result<Kept> {
    Kept::make(length, || {
        let mut bytes = vec![0; length as usize];
        elf.data().file.read_exact_at(&mut bytes, offset).with_context(|| format!("cannot read {what}"))?;
        Ok(bytes)
    })
}

/// Searches a section piece by piece, as far as the limit for a section.
pub fn section_has(elf: &Elf, name: &str, text: &[u8]) -> bool {
    let (start, length) = elf.section_by_name(name).and_then(|section| section.file_range()).unwrap_or_default();
    let end = start.saturating_add(length.min(MAX_SECTION_BYTES));
    let piece = |offset| keep(elf, offset, (end - offset).min((PIECE_BYTES + text.len()) as u64), name).ok();
    (start..end).step_by(PIECE_BYTES).map_while(piece).any(|piece| memchr::memmem::find(&piece, text).is_some())
}

pub fn section_address(elf: &Elf, name: &str) -> Option<u64> {
    elf.section_by_name(name).map(|section| section.address())
}

/// A path that the file mentions, unless no file can have it.
pub fn path_of(bytes: &[u8]) -> Option<PathBuf> {
    (bytes.len() < libc::PATH_MAX as usize).then(|| OsStr::from_bytes(bytes).into())
}

/// Empty if there is none.
pub fn build_id<'a>(elf: &Elf<'a>) -> &'a [u8] {
    elf.build_id().ok().flatten().filter(|id| id.len() <= MAX_BUILD_ID_BYTES).unwrap_or_default()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The dynamic and the full symbol table, each symbol with its name.
pub fn symbols<'a>(elf: &Elf<'a>) -> impl Iterator<Item = (&'a [u8], &'a Sym64<LittleEndian>)> {
    [elf.elf_dynamic_symbol_table(), elf.elf_symbol_table()].into_iter().flat_map(|table| {
        // One read for all the names, where the library would make one for each.
        let (source, section) = (elf.data(), elf.elf_section_table().section(table.string_section()));
        let names = section.and_then(|section| section.data(LittleEndian, source)).unwrap_or_default();
        table.symbols().iter().map_while(move |symbol| {
            let rest = names.get(symbol.st_name(LittleEndian) as usize..).unwrap_or_default();
            let name = CStr::from_bytes_until_nul(rest).map_or(rest, CStr::to_bytes);
            // Any number of symbols can share one long name.
            source.pay(name.len() as u64).ok().map(|()| (name, symbol))
        })
    })
}
