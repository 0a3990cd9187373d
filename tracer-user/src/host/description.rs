//! What kind of file a process has mapped or opened.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use tracer_ebpf::record::TMPFS_MAGIC;

/// A file as the kernel describes it.
#[derive(Clone)]
pub struct Description {
    pub path: PathBuf,
    pub inode: u64,
    pub file_system: u32,
    pub block_size: u64,
    /// Major and minor number, for a device.
    pub device: Option<(u32, u32)>,
}

impl Description {
    /// The file that goes by `path`, and that tracer can reach by `handle`.
    pub fn of(path: &Path, handle: &Path) -> Option<Self> {
        let (found, system) = (handle.metadata().ok()?, nix::sys::statfs::statfs(handle).ok()?);
        Some(Self {
            path: without_deletion_mark(path).into(),
            inode: found.ino(),
            file_system: system.filesystem_type().0 as u32,
            block_size: system.block_size() as u64,
            device: found.file_type().is_char_device().then(|| (libc::major(found.rdev()), libc::minor(found.rdev()))),
        })
    }

    /// The file behind a link in `/proc`, or at a plain path.
    pub fn of_link(link: &Path) -> Option<Self> {
        Self::of(&link.read_link().unwrap_or_else(|_| link.into()), link)
    }

    /// Whether a mapping of it is a buffer of the kernel's. The kernel calls such a file `anon_inode:[NAME]` or `[NAME]`.
    pub fn is_ring(&self) -> bool {
        const SOCKFS_MAGIC: u32 = 0x534f_434b;
        let name = self.path.as_os_str().as_bytes();
        let name = name.strip_prefix(b"anon_inode:").or(name.strip_prefix(b"/")).unwrap_or(name);
        self.file_system == SOCKFS_MAGIC
            || name.starts_with(b"socket:[")
            || matches!(name, b"[io_uring]" | b"[perf_event]")
    }

    /// A file that tracer cannot reach, so that only its name says where it lives.
    pub fn guess(path: &Path, inode: u64) -> Self {
        let in_memory = path.starts_with("/dev/shm") || path.as_os_str().as_bytes().starts_with(b"/memfd:");
        Self { file_system: if in_memory { TMPFS_MAGIC } else { 0 }, ..Self::in_memory(path, inode) }
    }

    pub fn in_memory(path: &Path, inode: u64) -> Self {
        Self { path: without_deletion_mark(path).into(), inode, file_system: TMPFS_MAGIC, block_size: 0, device: None }
    }
}

pub fn without_deletion_mark(path: &Path) -> &Path {
    path.as_os_str().as_bytes().strip_suffix(b" (deleted)").map_or(path, |name| OsStr::from_bytes(name).as_ref())
}
