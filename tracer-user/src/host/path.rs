//! Following a path one name at a time, so that no link leads anywhere unwanted. The results are `O_PATH` descriptors.
//!
//! `openat2` could do that in one call, but systemd refuses it to any unit with `DynamicUser` or `RestrictSUIDSGID`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, openat, readlinkat};
use rustix::io::Errno;

/// With those in links. Each folder on the way takes a descriptor.
const MAX_NAMES: usize = 256;

/// `None` if the name is that of a link.
fn step(folder: impl AsFd, name: &OsStr) -> io::Result<Option<File>> {
    let open = |more| openat(&folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC | more, Mode::empty());
    // Only asking for a folder makes the kernel mount one that is mounted on demand.
    let file = File::from(open(OFlags::DIRECTORY).or_else(|_| open(OFlags::empty()))?);
    Ok((!file.metadata()?.is_symlink()).then_some(file))
}

/// Fails with `ELOOP` at a link.
pub fn without_links(path: &Path) -> io::Result<File> {
    let mut reached: Option<File> = None;
    for name in path {
        reached = Some(step(reached.as_ref().map_or(CWD, AsFd::as_fd), name)?.ok_or(Errno::LOOP)?);
    }
    Ok(reached.ok_or(Errno::NOENT)?)
}

/// As for a process that has this root. A link is only ever read as text, and `..` goes back the way that was come.
pub fn inside(root: &File, path: &Path) -> io::Result<File> {
    let mut names = Vec::from_iter(path.iter().rev().map(OsString::from));
    let mut way: Vec<File> = Vec::new();
    for _ in 0..=MAX_NAMES {
        let folder = way.last().unwrap_or(root);
        match names.pop() {
            None => return folder.try_clone(),
            Some(name) if name == "/" => way.clear(),
            Some(name) if name == ".." => drop(way.pop()),
            Some(name) if name == "." => {}
            Some(name) => match step(folder, &name)? {
                Some(next) => way.push(next),
                None => {
                    let text = OsString::from_vec(readlinkat(folder, &name, [])?.into_bytes());
                    names.extend(Path::new(&text).iter().rev().map(OsString::from));
                }
            },
        }
    }
    Err(Errno::LOOP.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;

    #[test]
    fn no_path_or_link_leaves_the_root() {
        let outer = tempfile::tempdir().unwrap();
        let (outer, root) = (outer.path().canonicalize().unwrap(), File::open(&outer).unwrap());
        std::fs::create_dir_all(outer.join("a/b")).unwrap();
        std::fs::write(outer.join("a/file"), "").unwrap();
        for (link, text) in
            [("up", "../../.."), ("a/b/top", "/"), ("down", "./a/b"), ("self", "self"), ("out", "/proc")]
        {
            symlink(text, outer.join(link)).unwrap();
        }
        let inode =
            |file: io::Result<File>| file.map(|file| file.metadata().unwrap().ino()).map_err(|it| it.raw_os_error());
        let file = inode(File::open(outer.join("a/file")));
        for path in ["a/file", "/../a/file", "up/a/file", "down/top/a/file", "down/../file"] {
            assert_eq!(inode(inside(&root, path.as_ref())), file, "{path}");
        }
        let failures = ["self", "out/version", "a/file/x"].map(|path| inode(inside(&root, path.as_ref())));
        assert_eq!(failures, [libc::ELOOP, libc::ENOENT, libc::ENOTDIR].map(|code| Err(Some(code))));

        assert_eq!(inode(without_links(&outer.join("a/b/../file"))), file);
        for path in ["down", "down/../file"] {
            assert_eq!(inode(without_links(&outer.join(path))), Err(Some(libc::ELOOP)), "{path}");
        }
    }
}
