//! The functions, files and lines at the addresses of one binary.

use std::fs::File;
use std::path::Path;

use object::Object;

use super::debug_file::{self, Open};
use super::dwarf::Dwarf;
use super::functions::Functions;
use crate::binary::elf::with_elf;
use crate::binary::go::GoTable;
use crate::symbolize::protocol::{Described, Part};

#[derive(Default)]
pub struct Names {
    functions: Functions,
    dwarf: Option<Dwarf>,
    go: Option<GoTable>,
}

impl Names {
    /// It comes with what could not be read.
    pub fn load(
        file: &File,
        path: &Path,
        is_glibc: bool,
        with_dwarf: bool,
        open: Open,
    ) -> (Self, Vec<(Part, anyhow::Error)>) {
        let has_dwarf = |file: &File| with_elf(file, |elf| elf.has_debug_symbols()).unwrap_or(false);
        let separate = if has_dwarf(file) { None } else { debug_file::separate(file, path, open) };
        let (mut functions, mut failures) = (Functions::default(), Vec::new());
        for file in [Some(file), separate.as_ref()].into_iter().flatten() {
            failures.extend(functions.read(file).err().map(|cause| (Part::Symbols, cause)));
        }
        let debug = separate.as_ref().unwrap_or(file);
        // Unpacking glibc's debug information takes longer than all else in a short trace, for lines that nobody reads.
        let is_wanted = with_dwarf && !(is_glibc && separate.is_some()) && has_dwarf(debug);
        let dwarf =
            is_wanted.then(|| Dwarf::load(debug, path, open).map_err(|cause| failures.push((Part::Dwarf, cause))).ok());
        (Self { functions, dwarf: dwarf.flatten(), go: with_elf(file, GoTable::read).ok().flatten() }, failures)
    }

    /// The function, and then those that are inlined in it.
    pub fn describe(&self, address: u64, open: Open) -> Vec<Described> {
        let mut found = self.dwarf.as_ref().map(|dwarf| dwarf.frames(address, open)).unwrap_or_default();
        let from_go = || {
            let (name, source) = self.go.as_ref()?.describe(address)?;
            Some(Described { name: Some(name.into()), source: source.map(|(file, line)| (file.into(), line)) })
        };
        let Described { name, source } = found.pop().or_else(from_go).unwrap_or_default();
        // The symbol has the namespace, which the debug information leaves out for a function with internal linkage.
        found.push(Described { name: self.functions.name(address).map(Into::into).or(name), source });
        found.reverse();
        found
    }

    /// Why [`Self::describe`] has lacked a split unit. It is given once.
    pub fn take_split_failure(&self) -> Option<anyhow::Error> {
        self.dwarf.as_ref()?.take_split_failure()
    }
}
