//! An output file. It is opened before the work starts, and keeps its old contents until there are new ones.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::capture::Caller;

pub struct Destination {
    pub path: PathBuf,
    file: File,
    caller: Caller,
    /// tracer made the file, and has nothing in it yet.
    placeholder: bool,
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
        Ok(Self { path: path.to_owned(), file, caller: caller.clone(), placeholder })
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        identity(&self.file).is_some() && identity(&self.file) == identity(&other.file)
    }

    pub fn write(mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        // The command may have cleaned the folder.
        if self.file.metadata().is_ok_and(|found| found.is_file() && found.nlink() == 0) {
            self.placeholder = false;
            self = Self::open(&self.path, &self.caller)?;
        }
        // `/dev/stdout` can be a file that the command has written to as well.
        let replaces = identity(&self.file).is_some() && !self.path.starts_with("/dev");
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        let emptied = if replaces { self.file.set_len(0) } else { Ok(()) };
        let written = emptied.and_then(|()| contents(&mut out)).and_then(|()| out.flush());
        drop(out);
        self.placeholder &= written.is_err();
        written.with_context(|| format!("could not write {}", self.path.display()))
    }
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
