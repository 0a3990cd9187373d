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
    /// Major and minor number of its file system, if they are known.
    pub volume: Option<(u32, u32)>,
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
        let split = |number| (libc::major(number), libc::minor(number));
        Some(Self {
            path: without_deletion_mark(path).into(),
            volume: Some(split(found.dev())),
            inode: found.ino(),
            file_system: system.filesystem_type().0 as u32,
            block_size: system.block_size() as u64,
            device: found.file_type().is_char_device().then(|| split(found.rdev())),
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

    pub fn is_memfd(&self) -> bool {
        self.path.as_os_str().as_bytes().starts_with(b"/memfd:")
    }

    /// Whether it is a memory file that can have several names. Memfds and System V segments have one each, and share
    /// a file system in which their inode numbers collide.
    pub fn is_on_mounted_tmpfs(&self) -> bool {
        let is_segment = self.path.as_os_str().as_bytes().starts_with(b"/SYSV");
        self.file_system == TMPFS_MAGIC && self.path.is_absolute() && !self.is_memfd() && !is_segment
    }

    /// A file that tracer cannot reach, so that only its name says where it lives.
    pub fn guess(path: &Path, volume: (u32, u32), inode: u64) -> Self {
        let file = Self { volume: Some(volume), ..Self::in_memory(path, inode) };
        if file.is_memfd() || path.starts_with("/dev/shm") { file } else { Self { file_system: 0, ..file } }
    }

    pub fn in_memory(path: &Path, inode: u64) -> Self {
        let path = without_deletion_mark(path).into();
        Self { path, volume: None, inode, file_system: TMPFS_MAGIC, block_size: 0, device: None }
    }
}

pub fn without_deletion_mark(path: &Path) -> &Path {
    path.as_os_str().as_bytes().strip_suffix(b" (deleted)").map_or(path, |name| OsStr::from_bytes(name).as_ref())
}
