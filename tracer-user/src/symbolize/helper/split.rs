//! Split DWARF: units that the compiler has left in `.dwo` files, or that a `.dwp` package has gathered.
//!
//! Neither has a build id. Each unit has an id of its own, so one from another build is never taken.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};

use addr2line::SplitDwarfLoad;
use anyhow::{Context, Error, Result, anyhow};
use gimli::SectionId;

use super::debug_file::Open;
use super::sections::{self, Package, Sections, Slice, Store};
use crate::binary::elf::{path_of, with_elf};

type Wanted<'a> = SplitDwarfLoad<Slice<'a>>;

pub struct SplitUnits<'a> {
    store: &'a Store,
    package_path: PathBuf,
    /// They are read when the first unit is wanted.
    packages: OnceCell<Vec<Result<Package<'a>>>>,
    has_failed: Cell<bool>,
    failure: Cell<Option<Error>>,
}

impl<'a> SplitUnits<'a> {
    pub fn of(binary: &Path, store: &'a Store) -> Self {
        let (packages, has_failed, failure) = Default::default();
        Self { store, package_path: binary.with_added_extension("dwp"), packages, has_failed, failure }
    }

    pub fn find(&self, wanted: &Wanted<'a>, open: Open) -> Option<Sections<'a>> {
        let found = self.packed(wanted, open).or_else(|in_package| {
            self.loose(wanted, open).map_err(|in_file| {
                anyhow!("{in_package:#}, and {in_file:#}; put the .dwp file of this build beside it")
            })
        });
        found.map_err(|cause| (!self.has_failed.replace(true)).then(|| self.failure.set(Some(cause)))).ok()
    }

    /// Why the first unit that is missing was not found. It is given once.
    pub fn take_failure(&self) -> Option<Error> {
        self.failure.take()
    }

    fn packed(&self, wanted: &Wanted<'a>, open: Open) -> Result<Sections<'a>> {
        let path = &self.package_path;
        let read = |file| with_elf(&file, |elf| sections::read_package(self.store, elf)).flatten();
        let packages = self.packages.get_or_init(|| open(path).into_iter().map(read).collect());
        let unit = |package: &Package<'a>| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?;
        packages.iter().flatten().find_map(unit).with_context(|| match packages.first() {
            None => format!("{path:?} was not found"),
            Some(Err(cause)) => format!("{path:?} cannot be read ({cause:#})"),
            Some(Ok(_)) => format!("{path:?} lacks a unit of this build"),
        })
    }

    fn loose(&self, wanted: &Wanted<'a>, open: Open) -> Result<Sections<'a>> {
        let part = |part: Option<Slice>| path_of(part.map(|part| part.slice()).unwrap_or_default());
        let (folder, name) = part(wanted.comp_dir).zip(part(wanted.path)).context("its .dwo has too long a path")?;
        let path = folder.join(name);
        let read = |file| {
            let read = with_elf(&file, |elf| sections::read(self.store, elf, SectionId::dwo_name));
            let mut sections = read.flatten().ok()?;
            let id = sections.unit(sections.units().next().ok()??).ok()?.dwo_id;
            sections.make_dwo(&wanted.parent);
            (id == Some(wanted.dwo_id)).then_some(sections)
        };
        open(&path).into_iter().find_map(read).with_context(|| format!("there is no {path:?} of this build"))
    }
}
