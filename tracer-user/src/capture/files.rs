//! The files that the tree maps or writes: their ids for the model, and their code for the unwinder.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rustc_hash::FxHashMap;
use tracer_ebpf::record::{HUGETLBFS_MAGIC, TMPFS_MAGIC};

use super::syscall::Source;
use crate::binary::{Code, Library, Module};
use crate::event::{
    Backing, Contents, Doubt, Event, FileId, FileKind, Inode, NewMapping, ProcessEvent, Runtime, Sink, Span,
};
use crate::host::description::{Description, without_deletion_mark};
use crate::host::file::{NotCode, descriptor_path, open_regular};
use crate::host::root::Root;
use crate::host::snapshot::Region;
use crate::symbolize::StackTable;

const MOST_PATHS: usize = 16_384;
const MOST_FOLDERS: usize = 1024;

pub struct Known {
    path: PathBuf,
    inode: u64,
    pub source: Source,
    code: Option<u32>,
    /// Why its code could not be read.
    pub failure: Option<Doubt>,
}

impl Known {
    pub fn name(&self) -> Arc<str> {
        self.path.to_string_lossy().into()
    }
}

pub struct Files {
    library: Arc<Library>,
    ids: FxHashMap<PathBuf, FileId>,
    /// The stack table's index of each module, by its address.
    codes: FxHashMap<usize, u32>,
    /// Likewise for files that could not be read.
    unread_codes: FxHashMap<FileId, u32>,
}

impl Files {
    pub fn new(library: Arc<Library>) -> Self {
        let (ids, codes, unread_codes) = Default::default();
        Self { library, ids, codes, unread_codes }
    }

    pub fn introduce(&mut self, file: Description, sink: &mut impl Sink) -> Known {
        const DEV_ZERO: (u32, u32) = (1, 5);
        let id = self.id_of(&file, sink);
        let backing = match (file.device, file.file_system) {
            (Some(DEV_ZERO), _) => Backing::Private,
            _ if file.is_ring() => Backing::File(id, FileKind::Ring),
            (None, TMPFS_MAGIC | HUGETLBFS_MAGIC) => Backing::File(id, FileKind::Memory),
            _ => Backing::File(id, FileKind::Disk),
        };
        let huge_page = (file.file_system == HUGETLBFS_MAGIC).then_some(file.block_size);
        let inode = Inode { file: id, volume: file.volume.filter(|_| file.is_on_mounted_tmpfs()), number: file.inode };
        Known {
            path: file.path,
            inode: file.inode,
            source: Source { backing, huge_page, inode },
            code: None,
            failure: None,
        }
    }

    /// A service can make ever new files. Once there are too many, the later ones of a folder share a name, and then all do.
    fn id_of(&mut self, file: &Description, sink: &mut impl Sink) -> FileId {
        let names = [
            (file.path.clone(), MOST_PATHS),
            if file.is_memfd() {
                ("/memfd:*".into(), usize::MAX)
            } else {
                (file.path.with_file_name("*"), MOST_PATHS + MOST_FOLDERS)
            },
            ("*".into(), usize::MAX),
        ];
        let has_room = |(name, most): &(PathBuf, usize)| self.ids.len() < *most || self.ids.contains_key(name);
        let ((name, _), next) = (names.into_iter().find(has_room).unwrap_or_default(), FileId(self.ids.len() as u32));
        *self.ids.entry(name).or_insert_with_key(|name| {
            sink.accept(0, Event::File { path: name.to_string_lossy().into_owned() });
            next
        })
    }

    /// A mapping that `/proc` shows, with its backing filled in, and its file.
    pub fn existing(&mut self, region: Region, sink: &mut impl Sink) -> (NewMapping, Option<Known>) {
        let (mut mapping, known) = (region.mapping, region.file.map(|file| self.introduce(file, sink)));
        if let Some(known) = &known {
            (mapping.backing, mapping.huge_page) = (known.source.backing, known.source.huge_page);
            mapping.contents = Some(Contents { inode: known.source.inode, offset: region.offset });
        }
        (mapping, known)
    }

    /// The stack table's index for a file that `pid` has mapped as code at `span`. It is opened now, while it exists.
    pub fn code(
        &mut self,
        known: &mut Known,
        pid: u32,
        span: &Span,
        table: &mut StackTable,
        sink: &mut impl Sink,
    ) -> u32 {
        if let Some(index) = known.code.filter(|&index| table.code(index).module.is_some()) {
            return index;
        }
        // A file that was mapped before a `chroot` is not in the process's root.
        let root = Root::of(pid).ok().filter(|root| root.holds(&known.path));
        let opened = open(known, pid, span, root.as_deref());
        let module = match opened {
            Some(file) => self.library.add(file),
            None => self.opened_earlier(known).context("tracer cannot open it"),
        };
        let failure = module.as_ref().err().filter(|error| !error.is::<NotCode>());
        known.failure = failure.map(|error| Doubt::NotSearched((known.name(), format!("{error:#}")).into()));
        let module = module.ok();
        if let Some((module, root)) = module.as_ref().zip(root) {
            module.was_mapped_in(root);
        }
        let is_go = module.as_ref().is_some_and(|module| module.survey.is_go);
        if let Some(runtime) = runtime(&known.path, is_go, pid) {
            sink.accept(0, Event::Process(ProcessEvent::Uses(runtime)));
        }
        let path = known.name();
        let index = match module {
            Some(module) => *self
                .codes
                .entry(Arc::as_ptr(&module) as usize)
                .or_insert_with(|| table.add_code(Code { path, module: Some(module) })),
            None => *self
                .unread_codes
                .entry(known.source.inode.file)
                .or_insert_with(|| table.add_code(Code { path, module: None })),
        };
        *known.code.insert(index)
    }

    /// A file that is out of reach by now may have been opened for its probes, while its process was held.
    fn opened_earlier(&self, known: &Known) -> Option<Arc<Module>> {
        // Once its file system has been unmounted, as with the end of a mount namespace, a path starts at that one's top.
        let is_its_end = |path: &Path| path.strip_prefix("/").is_ok_and(|end| known.path.ends_with(end));
        let has_the_path = |module: &Arc<Module>| {
            descriptor_path(&module.file).read_link().is_ok_and(|path| is_its_end(without_deletion_mark(&path)))
        };
        self.library.with_inode(known.inode).into_iter().find(has_the_path)
    }
}

/// The process may have exited and the path may name another file by now, so the inode decides.
fn open(known: &Known, pid: u32, span: &Span, root: Option<&Root>) -> Option<File> {
    let right = |file: anyhow::Result<File>| {
        file.ok().filter(|file| file.metadata().is_ok_and(|found| found.ino() == known.inode))
    };
    right(open_regular(format!("/proc/{pid}/map_files/{:x}-{:x}", span.start, span.end)))
        .or_else(|| right(root?.find(&known.path)))
        .or_else(|| right(Root::around(&known.path, known.inode).ok()?.find(&known.path)))
}

fn runtime(path: &Path, is_go: bool, pid: u32) -> Option<Runtime> {
    const GO_LIMIT: &str = "GOMEMLIMIT";
    let has_go_limit = || {
        let environment = procfs::process::Process::new(pid as i32).and_then(|process| process.environ());
        environment
            .map_or(std::env::var_os(GO_LIMIT).is_some(), |variables| variables.keys().any(|name| name == GO_LIMIT))
    };
    Runtime::of_file(path).or_else(|| is_go.then(|| if has_go_limit() { Runtime::GoWithLimit } else { Runtime::Go }))
}
