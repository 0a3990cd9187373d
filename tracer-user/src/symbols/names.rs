//! The function, file and line of a place in one module.

use std::cmp::Reverse;
use std::ffi::CStr;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use addr2line::Loader;
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian, Object, ReadRef, elf};

use super::go::GoTable;
use super::module::{descriptor_path, with_elf};
use super::{Code, debug_file, demangle, survey};
use crate::profile::{Frame, FrameKind, base_name};

struct Function {
    start: u64,
    size: u64,
    /// Where its name starts in `Names::strings`.
    name: usize,
}

#[derive(Default)]
pub struct Names {
    functions: Vec<Function>,
    strings: Vec<u8>,
    dwarf: Option<Loader>,
    go: Option<GoTable>,
}

impl Names {
    pub fn load(code: &Code) -> Self {
        let mut names = Self::default();
        let Some(module) = code.module.as_ref().filter(|module| module.is_intact()) else { return names };
        let has_dwarf = |file: &File| with_elf(file, |elf| elf.has_debug_symbols()) == Some(true);
        let separate =
            if has_dwarf(&module.file) { None } else { debug_file::separate(module, Path::new(&*code.path)) };
        for file in [Some(&module.file), separate.as_ref()].into_iter().flatten() {
            with_elf(file, |elf| {
                names.add_functions(elf);
                let mini = debug_file::mini_debug_info(elf).unwrap_or_default();
                if let Ok(mini) = ElfFile64::parse(mini.as_slice()) {
                    names.add_functions(&mini);
                }
            });
        }
        // Of the names of one function, the public one is the one with the fewest underscores in front.
        let strings = &names.strings;
        let underscores =
            |function: &Function| strings[function.name..].iter().take_while(|&&letter| letter == b'_').count();
        names.functions.sort_by_key(|function| (function.start, Reverse(function.size), underscores(function)));
        names.functions.dedup_by_key(|function| function.start);
        names.go = with_elf(&module.file, GoTable::read).flatten();
        let debug = separate.as_ref().unwrap_or(&module.file);
        // Unpacking glibc's debug information takes longer than all else in a short trace, for lines that nobody reads.
        let is_glibc = separate.is_some() && (module.survey.is_glibc_loader || code.path.ends_with("/libc.so.6"));
        if has_dwarf(debug) && !is_glibc {
            let supplementary = debug_file::supplementary(debug);
            names.dwarf =
                Loader::new_with_sup(descriptor_path(debug), supplementary.as_ref().map(descriptor_path)).ok();
        }
        names
    }

    fn add_functions<'a>(&mut self, file: &ElfFile64<'a, LittleEndian, impl ReadRef<'a>>) {
        for (name, symbol) in survey::symbols(file) {
            if symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LittleEndian) {
                let (start, size) = (symbol.st_value(LittleEndian), symbol.st_size(LittleEndian));
                self.functions.push(Function { start, size, name: self.strings.len() });
                self.strings.extend(name.iter().chain(&[0]));
            }
        }
    }

    /// Only a symbol that covers the address counts: in a stripped file the nearest one is usually another function.
    fn symbol(&self, address: u64) -> Option<String> {
        let function =
            &self.functions[self.functions.partition_point(|function| function.start <= address).checked_sub(1)?];
        let name = CStr::from_bytes_until_nul(&self.strings[function.name..]).ok()?;
        (address - function.start < function.size).then(|| demangle::readable(&name.to_string_lossy()))
    }

    /// Outermost first, and at least one.
    pub fn frames(&self, code: &Code, offset: u64) -> Vec<Frame> {
        let address = code.module.as_ref().and_then(|module| module.elf_address(offset));
        let mut found = address.map(|address| self.debug_frames(address)).unwrap_or_default();
        let from_go = || {
            let (name, source) = self.go.as_ref()?.describe(address?)?;
            Some((Some(name), source.map(|(file, line)| (file.into(), line))))
        };
        let (described, source) = found.pop().or_else(from_go).unwrap_or_default();
        // The symbol has the namespace, which the debug information leaves out for a function with internal linkage.
        let (kind, name) = match address.and_then(|address| self.symbol(address)).or(described) {
            Some(name) => (FrameKind::Function, name),
            None => (FrameKind::Unnamed, unnamed(code, address.unwrap_or(offset))),
        };
        let inlined = found.into_iter().rev().filter_map(|(name, source)| Some((FrameKind::Inlined, name?, source)));
        let frame = |(kind, name, source): (_, String, _)| Frame {
            kind,
            name: name.into(),
            source,
            module: Some(code.path.clone()),
        };
        [(kind, name, source)].into_iter().chain(inlined).map(frame).collect()
    }

    /// Innermost first.
    fn debug_frames(&self, address: u64) -> Vec<(Option<String>, Option<Source>)> {
        let mut found = Vec::new();
        let Some(mut frames) = self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).ok()) else {
            return found;
        };
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let source = frame.location.and_then(|location| Some((location.file?.into(), location.line?)));
            found.push((name.map(|name| demangle::readable(&name)), source));
        }
        found
    }
}

type Source = (Arc<str>, u32);

/// `libfoo.so+0x1234 [build id]`, which is what `addr2line` and a symbol server need.
fn unnamed(code: &Code, address: u64) -> String {
    let name = base_name(&code.path);
    match code.module.as_ref().map(|module| &module.survey.build_id).filter(|id| !id.is_empty()) {
        Some(id) => format!("{name}+{address:#x} [{}]", debug_file::hex(id)),
        None => format!("{name}+{address:#x}"),
    }
}
