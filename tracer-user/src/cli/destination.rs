//! An output file. It is opened before the work starts, and keeps its old contents until there are new ones.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::BadUsage;
use crate::capture::Caller;

pub struct Destination {
    pub path: PathBuf,
    file: File,
    caller: Caller,
    /// tracer made the file, and has nothing in it yet.
    placeholder: bool,
    replaceable: bool,
}

impl Destination {
    pub fn open(path: &Path, caller: &Caller) -> Result<Self> {
        let opened = caller.with_file_rights(|| match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Ok((File::options().append(true).create(true).open(path)?, false))
            }
            created => Ok((created?, true)),
        });
        let (file, placeholder) = opened.with_context(|| {
            format!("cannot write {}; choose a file in a folder that you may write to", path.display())
        })?;
        let can_rename = || {
            let (probe, _) = beside(path)?;
            // A file that is mounted by itself, as in a container, cannot be renamed over.
            let (own, new) = (file.metadata()?, probe.as_file().metadata()?);
            Ok(own.dev() == new.dev() && own.uid() == new.uid())
        };
        let replaceable =
            identity(&file).is_some() && !is_stream(path) && caller.with_file_rights(can_rename).unwrap_or(false);
        Ok(Self { path: path.to_owned(), file, caller: caller.clone(), placeholder, replaceable })
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        identity(&self.file).is_some() && identity(&self.file) == identity(&other.file)
    }

    pub fn keep_apart(&self, other: &Self) -> Result<()> {
        let path = other.path.display();
        ensure!(!self.is_same_file(other), BadUsage(format!("two outputs would go to {path}; give each its own file")));
        Ok(())
    }

    fn is(&self, path: &Path) -> bool {
        let place = |found: Metadata| (found.dev(), found.ino());
        self.file.metadata().is_ok_and(|own| path.metadata().is_ok_and(|other| place(own) == place(other)))
    }

    /// Refuses to write over an input.
    pub fn spare(&self, input: &Path) -> Result<()> {
        ensure!(
            !self.is(input),
            BadUsage(format!("an output would replace {}; give it its own file", input.display()))
        );
        Ok(())
    }

    pub fn is_stdout(&self) -> bool {
        self.is(Path::new("/proc/self/fd/1"))
    }

    /// Whether [`Self::replace`] can work: it is a regular file, in a folder that the caller may write to.
    pub fn is_replaceable(&self) -> bool {
        self.replaceable
    }

    /// Renames a whole new file over this one, so that a reader or a crash finds the old contents or the new.
    pub fn replace(&mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let replaced = self.caller.with_file_rights(|| {
            let (mut new, target) = beside(&self.path)?;
            new.as_file().set_permissions(self.file.metadata()?.permissions())?;
            contents(&mut new)?;
            new.persist(target).map_err(|failure| failure.error)
        });
        self.file = replaced.with_context(|| format!("could not write {}", self.path.display()))?;
        self.placeholder = false;
        Ok(())
    }

    pub fn write(mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        // The command may have cleaned the folder.
        if self.file.metadata().is_ok_and(|found| found.is_file() && found.nlink() == 0) {
            self.placeholder = false;
            self = Self::open(&self.path, &self.caller)?;
        }
        let replaces = identity(&self.file).is_some() && !is_stream(&self.path);
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        let emptied = if replaces { self.file.set_len(0) } else { Ok(()) };
        let written = emptied.and_then(|()| contents(&mut out)).and_then(|()| out.flush());
        drop(out);
        self.placeholder &= written.is_err();
        written.with_context(|| format!("could not write {}", self.path.display()))
    }
}

/// `/dev/stdout` can be a file that the command has written to as well.
fn is_stream(path: &Path) -> bool {
    (path.starts_with("/dev") && !path.starts_with("/dev/shm")) || path.starts_with("/proc")
}

/// A new file in the folder of the one that `path` leads to, and that one's own path.
fn beside(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    Ok((NamedTempFile::with_prefix_in(".tracer-", target.parent().unwrap_or(&target))?, target))
}

/// For a regular file.
fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()))
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.placeholder {
            let _ = self.caller.with_file_rights(|| std::fs::remove_file(&self.path));
        }
    }
}
