//! An open program or library. It stays readable after the target has exited and after the file is deleted.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, elf};
use rustc_hash::FxHashMap;
use tracer_ebpf::unwind::Rule;

use super::allocator::{Catalogue, OwnFunction};
use super::survey::Survey;
use super::unwind::UnwindTable;
use crate::event::PAGE;

pub(super) type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<Reader<'a>>>;

/// Reads at offsets, so threads can share the descriptor and a file that shrinks cannot raise SIGBUS.
pub(super) struct Reader<'a> {
    file: &'a File,
    position: u64,
}

impl std::io::Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&length| self.position += length as u64)
    }
}

impl std::io::Seek for Reader<'_> {
    fn seek(&mut self, to: std::io::SeekFrom) -> std::io::Result<u64> {
        self.position = match to {
            std::io::SeekFrom::Start(position) => position,
            std::io::SeekFrom::End(offset) => self.file.metadata()?.len().saturating_add_signed(offset),
            std::io::SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}

/// Runs `read` on a parsed x86-64 ELF file.
pub(super) fn with_elf<T>(file: &File, read: impl FnOnce(&Elf) -> T) -> Option<T> {
    let cache = ReadCache::new(Reader { file, position: 0 });
    let elf = Elf::parse(&cache).ok().filter(|elf| elf.elf_header().e_machine(LittleEndian) == elf::EM_X86_64)?;
    Some(read(&elf))
}

/// Opens a path that the target controls. A FIFO or a device is refused before opening it can have any effect.
pub fn open_regular(path: impl AsRef<Path>) -> Result<File> {
    reopen(File::options().read(true).custom_flags(libc::O_PATH).open(path)?.into())
}

/// Like [`open_regular`], for a path as the process `pid` sees it. No link leads out of its root.
pub fn open_in_root(pid: u32, path: &Path) -> Result<File> {
    open_below(&open_root(pid)?, path)
}

pub(super) fn open_root(pid: u32) -> std::io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(format!("/proc/{pid}/root"))
}

pub(super) fn open_below(root: &File, path: &Path) -> Result<File> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
    reopen(openat2(root, path, how)?)
}

/// The file is nothing that tracer could probe or name.
#[derive(Debug)]
pub struct NotCode;

impl std::fmt::Display for NotCode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("not an x86-64 ELF file")
    }
}

impl std::error::Error for NotCode {}

fn reopen(handle: OwnedFd) -> Result<File> {
    let handle = File::from(handle);
    ensure!(handle.metadata()?.is_file(), NotCode);
    Ok(File::open(descriptor_path(&handle))?)
}

pub(super) fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// One version of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Identity {
    fn from(file: Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

/// A loadable segment. An *offset* counts in the file, and an *ELF address* is what the file's own tables use.
pub(super) struct Segment {
    pub offsets: Range<u64>,
    pub elf_address: u64,
}

pub(super) fn segments(elf: &Elf) -> Vec<Segment> {
    let loads = elf.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
    let segment = |header: &elf::ProgramHeader64<LittleEndian>| {
        let (offset, size) = header.file_range(LittleEndian);
        Segment { offsets: offset..offset.saturating_add(size), elf_address: header.p_vaddr(LittleEndian) }
    };
    loads.map(segment).collect()
}

pub struct Module {
    pub(super) file: File,
    identity: Identity,
    segments: Vec<Segment>,
    pub survey: Survey,
    unwind: OnceLock<Option<UnwindTable>>,
}

impl Module {
    /// A path by which the kernel finds this very file.
    pub fn probe_path(&self) -> PathBuf {
        descriptor_path(&self.file)
    }

    pub(super) fn elf_address(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        segment.elf_address.checked_add(offset - segment.offsets.start)
    }

    /// What the loader has added to its ELF addresses, if it has mapped `offset` at `address`.
    pub fn bias(&self, address: u64, offset: u64) -> Option<u64> {
        // A mapping starts at a page, and its segment may start later in that page.
        let holds = |segment: &&Segment| (segment.offsets.start & !(PAGE - 1)..segment.offsets.end).contains(&offset);
        let segment = self.segments.iter().rfind(holds)?;
        Some(address.wrapping_sub(offset).wrapping_sub(segment.elf_address.wrapping_sub(segment.offsets.start)))
    }

    /// False once the file has been overwritten in place.
    pub(super) fn is_intact(&self) -> bool {
        self.file.metadata().is_ok_and(|now| Identity::from(now) == self.identity)
    }

    /// How to find the caller of the code at `offset`.
    pub fn rule(&self, offset: u64) -> Rule {
        let table = self.unwind.get_or_init(|| with_elf(&self.file, UnwindTable::read).filter(|_| self.is_intact()));
        table.as_ref().zip(self.elf_address(offset)).map_or(Rule::FRAME_POINTER, |(table, address)| table.rule(address))
    }
}

/// Every module that the trace has met, each opened once.
pub struct Library {
    modules: Mutex<FxHashMap<Identity, Arc<Module>>>,
    most_open: usize,
    catalogue: Catalogue,
}

impl Library {
    pub fn new(most_open: usize) -> Self {
        Self { modules: Mutex::default(), most_open, catalogue: Catalogue::new(&[]) }
    }

    /// Probes these functions too.
    pub fn with_functions(self, own: &[OwnFunction]) -> Self {
        Self { catalogue: Catalogue::new(own), ..self }
    }

    /// Whether any module so far has this one of the user's functions.
    pub fn has_function(&self, name: &str) -> bool {
        let modules = self.modules.lock().expect("no thread panics with the lock");
        modules.values().any(|module| module.survey.probes.own_functions.iter().any(|found| found == name))
    }

    pub fn add(&self, file: File) -> Result<Arc<Module>> {
        let identity = file.metadata()?.into();
        let lock = || self.modules.lock().expect("no thread panics with the lock");
        if let Some(known) = lock().get(&identity) {
            return Ok(known.clone());
        }
        ensure!(lock().len() < self.most_open, "more than {} binaries are open; raise `ulimit -n`", self.most_open);
        let (segments, survey) =
            with_elf(&file, |elf| (segments(elf), Survey::of(elf, &self.catalogue))).ok_or(NotCode)?;
        let module = Module { file, identity, segments, survey, unwind: OnceLock::new() };
        Ok(lock().entry(identity).or_insert(Arc::new(module)).clone())
    }
}
