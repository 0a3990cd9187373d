//! The folders of `--debug-dir`. A file counts for its build id, whatever its name and place.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::Object;
use rustc_hash::FxHashMap;
use walkdir::WalkDir;

use crate::binary::elf::{Elf, build_id, hex, with_elf};
use crate::host::caller::Caller;
use crate::host::file::open_regular;
use crate::symbolize::protocol::MAX_CANDIDATES;

/// How many binaries a warning names.
const LISTED: usize = 5;

#[derive(Default)]
pub struct Folders {
    caller: Caller,
    /// Those that have named nothing yet.
    idle: Vec<PathBuf>,
    /// For each build id, the file that says most.
    by_id: FxHashMap<String, (Contents, PathBuf)>,
    /// `.dwp` and `.dwo` files have no build id.
    by_name: FxHashMap<OsString, Vec<PathBuf>>,
    wanted: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Contents {
    Symbols,
    Dwarf,
}

/// `None` for a stripped binary.
fn identify(elf: &Elf) -> Option<(String, Contents)> {
    let symbols = elf.symbol_table().map(|_| Contents::Symbols);
    Some((hex(build_id(elf)), elf.has_debug_symbols().then_some(Contents::Dwarf).or(symbols)?))
}

impl Folders {
    pub fn scan(folders: &[PathBuf], caller: &Caller) -> Result<Self> {
        let mut found = Self { caller: caller.clone(), idle: folders.to_vec(), ..Self::default() };
        for folder in folders {
            caller.with_file_rights(|| found.add(folder)).with_context(|| {
                format!("cannot read {folder:?}; give --debug-dir a folder of debug files or unstripped binaries")
            })?;
        }
        Ok(found)
    }

    /// A link to a file is followed, as a `.build-id` tree needs. One to a folder could lead anywhere.
    fn add(&mut self, folder: &Path) -> std::io::Result<()> {
        folder.read_dir()?;
        for path in WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path()) {
            let identified = || with_elf(&open_regular(&path).ok()?, identify).ok()?;
            if path.extension().is_some_and(|ending| ending == "dwp" || ending == "dwo") {
                self.by_name.entry(path.file_name().unwrap_or_default().into()).or_default().push(path);
            } else if let Some((id, contents)) = identified()
                && self.by_id.get(&id).is_none_or(|&(known, _)| known < contents)
            {
                self.by_id.insert(id, (contents, path));
            }
        }
        Ok(())
    }

    /// Whether none was given.
    pub fn is_empty(&self) -> bool {
        self.idle.is_empty() && self.by_id.is_empty()
    }

    fn open(&self, path: &Path) -> Option<File> {
        self.caller.with_file_rights(|| Ok(open_regular(path).ok())).ok()?
    }

    pub fn best(&self, id: &str) -> Option<(PathBuf, File)> {
        let (_, path) = self.by_id.get(id)?;
        Some((path.clone(), self.open(path)?))
    }

    /// The files that can be the `.dwp` or `.dwo` at `path`, for the debug file at `place`. The nearest come first.
    pub fn split_files(&self, path: &Path, place: Option<&Path>) -> Vec<File> {
        let place = place.unwrap_or(path);
        // A binary can have got another name on its way to production.
        let packages = [place.with_added_extension("dwp"), place.with_extension("dwp")];
        let packages = packages.iter().filter(|package| package.extension() == path.extension());
        let names = BTreeSet::from_iter(packages.map(PathBuf::as_path).chain([path]).filter_map(Path::file_name));
        let mut found = Vec::from_iter(names.into_iter().filter_map(|name| self.by_name.get(name)).flatten());
        found.sort_by_key(|other| Reverse(other.iter().zip(place).take_while(|(left, right)| left == right).count()));
        found.into_iter().filter_map(|path| self.open(path)).take(MAX_CANDIDATES).collect()
    }

    pub fn note_wanted(&mut self, name: &str, id: &str) {
        self.wanted.extend((!self.idle.is_empty()).then(|| format!("{} [{id}]", name.escape_debug())));
    }

    pub fn note_used(&mut self, place: &Path) {
        self.idle.retain(|folder| !place.starts_with(folder));
    }

    pub fn warn_of_idle(&self) {
        let mut wanted = Vec::from_iter(self.wanted.iter().map(String::as_str).take(LISTED));
        wanted.extend((self.wanted.len() > LISTED).then_some("others"));
        let cause = match wanted.join(", ") {
            list if list.is_empty() => "no frame that lacks a name or a line has a build id".to_owned(),
            list => format!("it needs a debug file or an unstripped binary with the build id of {list}"),
        };
        self.idle.iter().for_each(|folder| log::warn!("--debug-dir {folder:?} names nothing: {cause}"));
    }
}
