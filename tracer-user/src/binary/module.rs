//! An open program or library. It stays readable after the target has exited and after the file is deleted.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tracer_ebpf::arch::Rule;

use super::allocator::Probes;
use super::catalogue::{Catalogue, OwnFunction};
use super::elf::{Elf, Segment, is_native, segments, with_elf};
use super::embedded::Allocator;
use super::flow::Explorer;
use super::large_path;
use super::survey::Survey;
use super::unwind::UnwindTable;
use crate::arch::page_size;
use crate::event::ProbeGap;
use crate::host::file::{Identity, NotCode};
use crate::host::root::Root;

/// One version of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Version {
    file: Identity,
    size: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        Self { file: Identity::of(&file), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

pub struct Module {
    pub file: File,
    version: Version,
    segments: Vec<Segment>,
    pub survey: Survey,
    root: OnceLock<Arc<Root>>,
    unwind: OnceLock<Option<UnwindTable>>,
    large_path: OnceLock<Vec<(u64, u64)>>,
    stripped_allocator: OnceLock<Option<&'static str>>,
}

impl Module {
    /// Notes the root of a process that has mapped it, where its debug files will be looked for. The first one counts.
    pub fn was_mapped_in(&self, root: Arc<Root>) {
        let _ = self.root.set(root);
    }

    /// The root for the paths that the file mentions. The kernel has reported the file itself as `path`.
    pub fn root(&self, path: &Path) -> Option<Arc<Root>> {
        self.root.get().cloned().or_else(|| Root::around(path, self.version.file.inode).ok().map(Arc::new))
    }

    pub fn elf_address(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        segment.elf_address.checked_add(offset - segment.offsets.start)
    }

    /// What the loader has added to its ELF addresses, if it has mapped `offset` at `address`.
    pub fn bias(&self, address: u64, offset: u64) -> Option<u64> {
        // A mapping starts at a page, and its segment may start later in that page.
        let holds =
            |segment: &&Segment| (segment.offsets.start & !(page_size() - 1)..segment.offsets.end).contains(&offset);
        let segment = self.segments.iter().rfind(holds)?;
        Some(address.wrapping_sub(offset).wrapping_sub(segment.elf_address.wrapping_sub(segment.offsets.start)))
    }

    /// False once the file has been overwritten in place.
    pub fn is_intact(&self) -> bool {
        self.file.metadata().is_ok_and(|now| Version::from(now) == self.version)
    }

    /// The offset and the cookie of a probe that only large requests pass.
    pub fn large_path(&self) -> &[(u64, u64)] {
        let find = |malloc| with_elf(&self.file, |elf| large_path::find(&Explorer::new(elf), malloc)).ok();
        let malloc = self.survey.probes.malloc;
        self.large_path.get_or_init(|| malloc.and_then(find).filter(|_| self.is_intact()).unwrap_or_default())
    }

    /// Whether that probe has been asked for, and is at this offset.
    pub fn is_large_path(&self, offset: u64) -> bool {
        self.large_path.get().into_iter().flatten().any(|&(known, _)| known == offset)
    }

    /// Why some of the allocator calls in it may go unseen.
    pub fn probe_gap(&self) -> Option<ProbeGap> {
        let Probes { unnamed, gap, .. } = &self.survey.probes;
        let find = |allocator: &&&Allocator| with_elf(&self.file, |elf| allocator.is_in(elf)).unwrap_or(false);
        let stripped = self.stripped_allocator.get_or_init(|| Some(unnamed.iter().find(find)?.name));
        stripped.map(ProbeGap::Stripped).or(*gap)
    }

    /// How to find the caller of the code at `offset`.
    pub fn rule(&self, offset: u64) -> Rule {
        let table =
            self.unwind.get_or_init(|| with_elf(&self.file, UnwindTable::read).ok().filter(|_| self.is_intact()));
        table.as_ref().zip(self.elf_address(offset)).map_or(Rule::FRAME_POINTER, |(table, address)| table.rule(address))
    }
}

/// Every module that the trace has met, each opened once.
pub struct Library {
    modules: Mutex<FxHashMap<Version, Arc<Module>>>,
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

    /// The modules with this inode number, on any file system, that have not changed since they were opened.
    pub fn with_inode(&self, inode: u64) -> Vec<Arc<Module>> {
        let modules = self.modules.lock().expect("no thread panics with the lock");
        modules.values().filter(|module| module.version.file.inode == inode && module.is_intact()).cloned().collect()
    }

    pub fn add(&self, file: File) -> Result<Arc<Module>> {
        let version = file.metadata()?.into();
        let lock = || self.modules.lock().expect("no thread panics with the lock");
        if let Some(known) = lock().get(&version) {
            return Ok(known.clone());
        }
        ensure!(lock().len() < self.most_open, "more than {} binaries are open; raise `ulimit -n`", self.most_open);
        let read = |elf: &Elf| is_native(elf).then(|| (segments(elf), Survey::of(elf, &self.catalogue)));
        let (segments, survey) = with_elf(&file, read)?.ok_or(NotCode)?;
        let (root, unwind, large_path, stripped_allocator) = Default::default();
        let module = Module { file, version, segments, survey, root, unwind, large_path, stripped_allocator };
        Ok(lock().entry(version).or_insert(Arc::new(module)).clone())
    }
}
