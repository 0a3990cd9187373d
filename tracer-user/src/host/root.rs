//! Opening the paths that the target chooses: inside its root, and only if they lead to a regular file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, ensure};

use super::file::{Identity, handle, reopen};
use super::path::{inside, without_links};

/// Each takes a descriptor.
const MAX_SHARED_ROOTS: usize = 256;

/// The folder's mount, and the folder. A mount's id stays taken while the folder is open, whereas the number of a
/// mount namespace goes to the next one as soon as its last process has ended.
type RootId = (u64, Identity);

/// A folder that no path or link leads out of. It stays usable after its process has exited.
pub struct Root {
    folder: File,
    /// Where it is in its mount namespace: `/`, except after `chroot`.
    place: PathBuf,
}

impl Root {
    /// A root to keep. Processes that have the same one share it.
    pub fn of(pid: u32) -> Result<Arc<Self>> {
        static SHARED: Mutex<Vec<(RootId, Weak<Root>)>> = Mutex::new(Vec::new());
        let root = Self::of_process(pid)?;
        let id = (mount_id(&root.folder)?, Identity::of(&root.folder.metadata()?));
        let mut shared = SHARED.lock().expect("no thread panics with the lock");
        shared.retain(|(_, root)| root.strong_count() > 0);
        if let Some(known) = shared.iter().find(|(other, _)| *other == id).and_then(|(_, root)| root.upgrade()) {
            return Ok(known);
        }
        ensure!(shared.len() < MAX_SHARED_ROOTS, "the target has more than {MAX_SHARED_ROOTS} roots");
        let root = Arc::new(root);
        shared.push((id, Arc::downgrade(&root)));
        Ok(root)
    }

    fn of_process(pid: u32) -> Result<Self> {
        let link = PathBuf::from(format!("/proc/{pid}/root"));
        Ok(Self { folder: handle(&link)?, place: link.read_link()? })
    }

    /// For a process whose root is gone: the folder of a file that it had mapped, which was inside that root.
    ///
    /// The same path can mean another folder to tracer, so the file with this inode must be there.
    pub fn around(path: &Path, inode: u64) -> Result<Self> {
        let place = path.parent().context("the path has no folder")?;
        let root = Self { folder: without_links(place)?, place: place.into() };
        ensure!(inside(&root.folder, root.inner(path))?.metadata()?.ino() == inode, "it is another file");
        Ok(root)
    }

    /// Whether a path that the kernel has reported is in this root.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.place)
    }

    /// Opens a path as the process sees it.
    pub fn open(&self, path: &Path) -> Result<File> {
        reopen(inside(&self.folder, path)?)
    }

    /// Opens a path that may start with the root's own place, as those that the kernel reports do.
    pub fn find(&self, path: &Path) -> Result<File> {
        self.open(self.inner(path))
    }

    fn inner<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.place).unwrap_or(path)
    }
}

/// Opens a path as the process `pid` sees it.
pub fn open_in_root(pid: u32, path: &Path) -> Result<File> {
    Root::of_process(pid)?.open(path)
}

fn mount_id(file: &File) -> Result<u64> {
    let facts = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    facts.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok()).context("a folder has no mount")
}
