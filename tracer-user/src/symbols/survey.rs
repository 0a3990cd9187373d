//! What one look at a binary's headers and symbols says about how to trace it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::allocator::{self, ProbePoint};
use super::module::Elf;

const SANITIZER_SYMBOLS: [&str; 4] = ["__asan_init", "__lsan_do_leak_check", "__tsan_init", "__msan_init"];
const GLIBC_LOADER_SYMBOL: &str = "_rtld_global";
const GLIBC_SYMBOL: &str = "gnu_get_libc_version";
const OPERATOR_NEW: &str = "_Znwm";
const PTRACE: &str = "ptrace";

pub struct Survey {
    pub build_id: Vec<u8>,
    pub interpreter: Option<PathBuf>,
    /// ELF addresses.
    pub entry: u64,
    pub image_end: u64,
    /// Empty unless it is an allocator.
    pub probe_points: Vec<ProbePoint>,
    /// A shared allocator that serves C++ `new` itself, and not through `malloc`.
    pub has_own_new: bool,
    pub is_glibc_loader: bool,
    /// It holds a sanitizer's runtime.
    pub is_sanitizer: bool,
    /// It may want to trace its own children.
    pub calls_ptrace: bool,
    pub is_go: bool,
}

impl Survey {
    pub(super) fn of(elf: &Elf) -> Self {
        let interpreter =
            elf.elf_program_headers().iter().find_map(|header| header.interpreter(LittleEndian, elf.data()).ok()?);
        let is_static = interpreter.is_none() && elf.dynamic_symbols().all(|symbol| !symbol.is_definition());
        let mut defined = FxHashMap::default();
        let mut calls_ptrace = false;
        let mut note = |name: &[u8], address, is_definition, kind| {
            let markers = SANITIZER_SYMBOLS.into_iter().chain([GLIBC_LOADER_SYMBOL, GLIBC_SYMBOL, OPERATOR_NEW]);
            let functions = allocator::names().filter(|_| kind == SymbolKind::Text);
            if let Some(known) = functions.chain(markers).find(|known| is_definition && known.as_bytes() == name) {
                defined.insert(known, address);
            }
            calls_ptrace |= name == PTRACE.as_bytes() && is_definition == is_static;
        };
        // Only a static program has an allocator that it does not export.
        let table = if is_static { elf.elf_symbol_table() } else { elf.elf_dynamic_symbol_table() };
        let names = elf.elf_section_table().section(table.string_section()).ok();
        let names =
            names.and_then(|section| object::read::elf::SectionHeader::data(section, LittleEndian, elf.data()).ok());
        for symbol in if is_static { elf.symbols() } else { elf.dynamic_symbols() } {
            let name = names.and_then(|names| names.get(symbol.elf_symbol().st_name.get(LittleEndian) as usize..));
            if let Some(name) = name.and_then(|name| std::ffi::CStr::from_bytes_until_nul(name).ok()) {
                note(name.to_bytes(), symbol.address(), symbol.is_definition(), symbol.kind());
            }
        }
        let is_glibc_loader = defined.contains_key(GLIBC_LOADER_SYMBOL);
        let is_sanitizer = SANITIZER_SYMBOLS.iter().any(|name| defined.contains_key(name));
        if defined.contains_key(GLIBC_SYMBOL) {
            // It jumps to `realloc`, where the probe is ten times cheaper.
            defined.remove("reallocarray");
        }
        let probe_points =
            if is_glibc_loader || is_sanitizer { Vec::new() } else { allocator::probe_points(elf, &defined) };
        Self {
            build_id: elf.build_id().ok().flatten().unwrap_or_default().to_vec(),
            interpreter: interpreter.map(|path| OsStr::from_bytes(path).into()),
            entry: elf.entry(),
            image_end: elf
                .segments()
                .map(|segment| segment.address().saturating_add(segment.size()))
                .max()
                .unwrap_or(0),
            has_own_new: !is_static && !probe_points.is_empty() && defined.contains_key(OPERATOR_NEW),
            probe_points,
            is_glibc_loader,
            is_sanitizer,
            calls_ptrace,
            is_go: elf.section_by_name(".go.buildinfo").is_some(),
        }
    }

    pub fn is_allocator(&self) -> bool {
        !self.probe_points.is_empty()
    }
}
