//! The function, file and line of a place in one module.

use std::fs::File;
use std::path::Path;

use object::Object;

use super::debug_file;
use super::dwarf::{Described, Dwarf};
use super::functions::Functions;
use crate::binary::Code;
use crate::binary::elf::with_elf;
use crate::binary::go::GoTable;
use crate::binary::limits::note_unread;
use crate::profile::{Frame, FrameKind, base_name};

#[derive(Default)]
pub struct Names {
    functions: Functions,
    dwarf: Option<Dwarf>,
    go: Option<GoTable>,
}

impl Names {
    pub fn load(code: &Code) -> Self {
        let Some(module) = code.module.as_ref().filter(|module| module.is_intact()) else { return Self::default() };
        let path = Path::new(&*code.path);
        let root = module.root(path);
        let has_dwarf = |file: &File| with_elf(file, |elf| elf.has_debug_symbols()).unwrap_or(false);
        let separate = if has_dwarf(&module.file) { None } else { debug_file::separate(module, path, root.as_deref()) };
        let mut functions = Functions::default();
        for file in [Some(&module.file), separate.as_ref()].into_iter().flatten() {
            functions.read(file).unwrap_or_else(|cause| note_unread("symbols", &code.path, &cause));
        }
        let debug = separate.as_ref().unwrap_or(&module.file);
        // Unpacking glibc's debug information takes longer than all else in a short trace, for lines that nobody reads.
        let is_glibc = separate.is_some() && (module.survey.is_glibc_loader || code.path.ends_with("/libc.so.6"));
        let dwarf = (has_dwarf(debug) && !is_glibc).then(|| Dwarf::load(debug, root));
        Self {
            functions,
            dwarf: dwarf.and_then(|loaded| loaded.inspect_err(|cause| note_no_dwarf(code, cause)).ok()),
            go: with_elf(&module.file, GoTable::read).ok().flatten(),
        }
    }

    /// Outermost first, and at least one.
    pub fn frames(&mut self, code: &Code, offset: u64) -> Vec<Frame> {
        let address = code.module.as_ref().and_then(|module| module.elf_address(offset));
        let mut found = address.map(|address| self.debug_frames(code, address)).unwrap_or_default();
        let from_go = || {
            let (name, source) = self.go.as_ref()?.describe(address?)?;
            Some((Some(name), source.map(|(file, line)| (file.into(), line))))
        };
        let (described, source) = found.pop().or_else(from_go).unwrap_or_default();
        // The symbol has the namespace, which the debug information leaves out for a function with internal linkage.
        let (kind, name) = match address.and_then(|address| self.functions.name(address)).or(described) {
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

    /// Debug information that has passed a limit is dropped, and the symbols serve from then on.
    fn debug_frames(&mut self, code: &Code, address: u64) -> Vec<Described> {
        let Some(dwarf) = &self.dwarf else { return Vec::new() };
        dwarf.frames(address).unwrap_or_else(|cause| {
            note_no_dwarf(code, &cause);
            self.dwarf = None;
            Vec::new()
        })
    }
}

fn note_no_dwarf(code: &Code, cause: &anyhow::Error) {
    note_unread("debug information", &code.path, cause);
}

/// `libfoo.so+0x1234 [build id]`, which is what `addr2line` and a symbol server need.
fn unnamed(code: &Code, address: u64) -> String {
    let name = base_name(&code.path);
    match code.module.as_ref().map(|module| &module.survey.build_id).filter(|id| !id.is_empty()) {
        Some(id) => format!("{name}+{address:#x} [{}]", debug_file::hex(id)),
        None => format!("{name}+{address:#x}"),
    }
}
