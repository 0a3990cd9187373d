//! Telling files apart, and opening those that the target may have chosen.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::arch;

/// Equal for two paths or descriptors that lead to the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    device: u64,
    pub inode: u64,
}

impl Identity {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }

    /// `None` for anything else, such as a terminal, and for a file that could not be looked at.
    pub fn of_regular(file: std::io::Result<Metadata>) -> Option<Self> {
        file.ok().filter(Metadata::is_file).map(|file| Self::of(&file))
    }
}

/// The file is nothing that tracer could probe or name.
#[derive(Debug)]
pub struct NotCode;

impl std::fmt::Display for NotCode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "not an {} ELF file", arch::NAME)
    }
}

impl std::error::Error for NotCode {}

/// For a path that tracer has chosen, such as a link in `/proc`, to a file that the target may have chosen.
pub fn open_regular(path: impl AsRef<Path>) -> Result<File> {
    reopen(handle(path.as_ref())?)
}

pub fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Names a file without opening it, which for a FIFO or a device can block or have effects.
pub(super) fn handle(path: &Path) -> std::io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}

pub(super) fn reopen(handle: File) -> Result<File> {
    // What `/proc` makes up as it is read, such as `kmsg`, passes for a regular file of no length.
    ensure!(handle.metadata().is_ok_and(|found| found.is_file() && found.len() > 0), NotCode);
    // Opening would otherwise wait for a process that holds a lease on the file.
    Ok(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(descriptor_path(&handle))?)
}
