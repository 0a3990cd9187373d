//! An output file. It is opened before the work starts, and keeps its old contents until there are new ones.
//!
//! Links are followed only then. Afterwards the target may have planted one, so whatever needs the path goes by a
//! [`Place`].

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::console::BadUsage;
use crate::host::caller::Caller;
use crate::host::file::Identity;
use crate::host::path::without_links;
use crate::launch::Command;

const STDOUT: &str = "-";

pub struct Destination {
    pub path: PathBuf,
    file: File,
    /// For a regular file that is not a stream.
    place: Option<Place>,
    caller: Caller,
    /// tracer made the file, and has nothing in it yet.
    placeholder: bool,
    /// See [`Self::is_replaceable`].
    replaceable: bool,
}

impl Destination {
    pub fn open(path: &Path, caller: &Caller) -> Result<Self> {
        if path == STDOUT {
            // Opening /dev/stdout anew would fail for a socket, and for a pipe that is another user's.
            let file = io::stdout().as_fd().try_clone_to_owned().context("cannot write to stdout")?.into();
            let (path, caller) = ("/dev/stdout".into(), caller.clone());
            return Ok(Self { path, file, place: None, caller, placeholder: false, replaceable: false });
        }
        let opened = caller.with_file_rights(|| match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Ok((File::options().append(true).create(true).open(path)?, false))
            }
            created => Ok((created?, true)),
        });
        let (file, placeholder) = opened.with_context(|| {
            format!("cannot write {}; choose a file in a folder that you may write to", path.display())
        })?;
        let place = caller.with_file_rights(|| Ok(Place::of(&file, path)))?;
        let can_rename = |place: &Place| {
            // A file that is mounted by itself, as in a container, cannot be renamed over.
            let (own, new) = (file.metadata()?, place.in_folder(|folder, _| draft(folder)?.as_file().metadata())?);
            Ok(own.dev() == new.dev() && own.uid() == new.uid())
        };
        let replaceable =
            place.as_ref().is_some_and(|place| caller.with_file_rights(|| can_rename(place)).unwrap_or(false));
        Ok(Self { path: path.to_owned(), file, place, caller: caller.clone(), placeholder, replaceable })
    }

    /// Opens those that are wanted. They must differ from each other and from the inputs.
    pub fn open_pair(paths: [&Option<PathBuf>; 2], inputs: &[PathBuf], caller: &Caller) -> Result<[Option<Self>; 2]> {
        let open = |path: &Option<PathBuf>| path.as_ref().map(|path| Self::open(path, caller)).transpose();
        let (first, second) = (open(paths[0])?, open(paths[1])?);
        first.iter().chain(&second).try_for_each(|file| inputs.iter().try_for_each(|input| file.spare(input)))?;
        first.iter().zip(&second).try_for_each(|(first, second)| first.keep_apart(second))?;
        Ok([first, second])
    }

    /// Refuses two outputs in one regular file.
    pub fn keep_apart(&self, other: &Self) -> Result<()> {
        let is_same = Identity::of_regular(self.file.metadata())
            .is_some_and(|own| Some(own) == Identity::of_regular(other.file.metadata()));
        let path = other.path.display();
        ensure!(!is_same, BadUsage(format!("two outputs would go to {path}; give each its own file")));
        Ok(())
    }

    fn is(&self, path: &Path) -> bool {
        self.file
            .metadata()
            .is_ok_and(|own| path.metadata().is_ok_and(|other| Identity::of(&own) == Identity::of(&other)))
    }

    /// Refuses to write over an input.
    pub fn spare(&self, input: &Path) -> Result<()> {
        ensure!(
            !self.is(input),
            BadUsage(format!("an output would replace the input {}; give the output its own file", input.display()))
        );
        Ok(())
    }

    /// Refuses to write over the command's program, or over a file that an argument names, alone or after a `=`.
    pub fn spare_command(&self, command: &Command) -> Result<()> {
        // A stream is appended to, and a new or empty file has nothing to lose.
        if is_stream(&self.path) || !self.file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
            return Ok(());
        }
        let words = command.arguments.iter().skip(1).map(|word| word.as_bytes());
        let values = words.clone().filter_map(|word| word.splitn(2, |&byte| byte == b'=').nth(1));
        let named = words.chain(values).map(|word| PathBuf::from(OsStr::from_bytes(word)));
        self.caller.with_file_rights(|| Ok(command.programs().chain(named).try_for_each(|input| self.spare(&input))))?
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
        let rename_over = |folder: &Path, name: &Path| {
            let new = draft(folder)?;
            new.as_file().set_permissions(self.file.metadata()?.permissions())?;
            fill(new.as_file(), contents)?;
            new.persist(folder.join(name)).map_err(|failure| failure.error)
        };
        let place = self.place.as_ref().ok_or(io::ErrorKind::NotFound.into());
        let replaced = self.caller.with_file_rights(|| place.and_then(|place| place.in_folder(rename_over)));
        self.file = replaced.with_context(|| format!("could not write {}", self.path.display()))?;
        self.placeholder = false;
        Ok(())
    }

    pub fn write(mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        // The command may have cleaned the folder.
        if self.place.is_some() && self.file.metadata().is_ok_and(|found| found.nlink() == 0) {
            self.placeholder = false;
            return self.replace(contents);
        }
        let written = self.caller.with_file_rights(|| {
            if Identity::of_regular(self.file.metadata()).is_some() && !is_stream(&self.path) {
                self.file.set_len(0)?;
            }
            fill(&self.file, contents)
        });
        self.placeholder &= written.is_err();
        written.with_context(|| format!("could not write {}", self.path.display()))
    }
}

/// Whether it names a descriptor, as `/dev/stdout` does. A file behind one may have other writers, so it is appended to.
pub fn is_stream(path: &Path) -> bool {
    let lists_descriptors = |folder: &Path| folder.starts_with("/proc") && folder.ends_with("fd");
    path == STDOUT
        || path.parent().is_some_and(|folder| folder == "/dev" || folder == "/dev/fd" || lists_descriptors(folder))
}

fn fill(file: &File, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    contents(&mut out).and_then(|()| out.flush())
}

fn draft(folder: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(".tracer-", folder)
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(place) = self.place.as_ref().filter(|_| self.placeholder) {
            let remove = |folder: &Path, name: &Path| std::fs::remove_file(folder.join(name));
            let _ = self.caller.with_file_rights(|| place.in_folder(remove));
        }
    }
}

/// A path that led to the file through no link, and is refused if a link ever appears in it.
struct Place(PathBuf);

impl Place {
    fn of(file: &File, path: &Path) -> Option<Self> {
        let own = Identity::of_regular(file.metadata()).filter(|_| !is_stream(path))?;
        let is_direct =
            |path: &PathBuf| without_links(path).is_ok_and(|found| Identity::of_regular(found.metadata()) == Some(own));
        // The caller may lack the right to search the folders above the current one, so a relative path stays.
        [Ok(Path::new(".").join(path)), path.canonicalize()].into_iter().flatten().find(is_direct).map(Self)
    }

    /// Gives `work` the file's name, and a path to its folder that nobody can redirect.
    fn in_folder<T>(&self, work: impl FnOnce(&Path, &Path) -> io::Result<T>) -> io::Result<T> {
        let (folder, name) = self.0.parent().zip(self.0.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let held = without_links(folder).map_err(|cause| match cause.raw_os_error() {
            Some(libc::ELOOP) => io::Error::other("a link has taken the place of its folder"),
            _ => cause,
        })?;
        work(format!("/proc/self/fd/{}", held.as_raw_fd()).as_ref(), name.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_descriptor_is_a_stream() {
        for path in ["-", "/dev/stdout", "/dev/fd/3", "/proc/self/fd/1"] {
            assert!(is_stream(Path::new(path)), "{path}");
        }
        for path in ["/dev/shm/a.json", "/proc/1/root/tmp/a.json", "/proc/self/fd/3/a.json", "fd/1", "./-"] {
            assert!(!is_stream(Path::new(path)), "{path}");
        }
    }
}
