//! What one look at a binary's headers and symbols says about how to trace it.

use std::path::PathBuf;

use object::read::elf::{ProgramHeader, Sym};
use object::{LittleEndian, Object, ObjectSegment, elf};

use super::allocator::{Finder, Probes};
use super::catalogue::Catalogue;
use super::elf::{Elf, build_id, path_of, symbols};
use super::embedded::Variables;
use super::python::{self, Python};

type Symbol = elf::Sym64<LittleEndian>;

pub struct Survey {
    pub build_id: Vec<u8>,
    pub interpreter: Option<PathBuf>,
    /// ELF addresses.
    pub entry: u64,
    pub image_end: u64,
    pub probes: Probes,
    pub python: Option<Python>,
    pub is_glibc_loader: bool,
    /// It holds a sanitizer's runtime.
    pub is_sanitizer: bool,
    /// It may want to trace its own children.
    pub calls_ptrace: bool,
    pub is_go: bool,
}

impl Survey {
    pub(super) fn of(elf: &Elf, catalogue: &Catalogue) -> Self {
        let interpreter =
            elf.elf_program_headers().iter().find_map(|header| header.interpreter(LittleEndian, elf.data()).ok()?);
        let is_go = elf.section_by_name(".go.buildinfo").is_some();
        let (mut allocator, mut python) = (Finder::new(catalogue), python::Finder::default());
        let (mut is_glibc_loader, mut is_sanitizer, mut calls_ptrace) = (false, false, false);
        let (mut variables, mut calls_madvise) = (Variables::default(), false);
        // Go moves its stacks, and a return probe on Go code kills the process. Go's names have a dot.
        let may_probe = |name: &str, symbol: &Symbol| {
            symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian) && !(is_go && name.contains('.'))
        };
        let named = || symbols(elf).filter_map(|(name, symbol)| Some((str::from_utf8(name).ok()?, symbol)));
        for (name, symbol) in named() {
            calls_ptrace |= name == "ptrace";
            calls_madvise |= name == "madvise";
            if symbol.is_undefined(LittleEndian) {
                continue;
            }
            let address = symbol.st_value(LittleEndian);
            is_glibc_loader |= name == "_rtld_global";
            is_sanitizer |= matches!(name, "__asan_init" | "__lsan_do_leak_check" | "__tsan_init" | "__msan_init");
            python.note(name, address);
            if may_probe(name, symbol) {
                allocator.note_function(name, address);
            } else if symbol.st_type() == elf::STT_OBJECT {
                variables.note(name);
            }
        }
        for copy in variables.prefixed() {
            for (name, symbol) in named().filter(|(name, symbol)| may_probe(name, symbol)) {
                copy.usual_name(name).inspect(|name| allocator.note_function(name, symbol.st_value(LittleEndian)));
            }
        }
        let python = python.finish(elf);
        let mut probes = if is_glibc_loader || is_sanitizer { Probes::default() } else { allocator.probes(elf) };
        // Each of them gives pages back with `madvise`. CPython's copy of mimalloc is a pool for objects, and often idle.
        probes.unnamed.retain(|_| calls_madvise && python.is_none());
        Self {
            build_id: build_id(elf).to_vec(),
            interpreter: interpreter.and_then(path_of),
            entry: elf.entry(),
            image_end: elf
                .segments()
                .map(|segment| segment.address().saturating_add(segment.size()))
                .max()
                .unwrap_or(0),
            probes,
            python,
            is_glibc_loader,
            is_sanitizer,
            calls_ptrace,
            is_go,
        }
    }

    pub fn is_allocator(&self) -> bool {
        !self.probes.entries.is_empty()
    }
}
