//! The cache that gdb and all of elfutils' clients share: `BUILD_ID/debuginfo`, which is empty after a miss.
//!
//! Every function here is to be called with the caller's rights.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;

use object::Object;
use tempfile::NamedTempFile;

use crate::binary::elf::{Elf, MAX_BUILD_ID_BYTES, build_id, hex, with_elf};
use crate::host::file::open_regular;

/// How long a miss counts, unless the cache's file `cache_miss_s` says otherwise.
const MISS_SECONDS: u64 = 600;

#[derive(Clone)]
pub struct Cache {
    pub folder: PathBuf,
}

pub fn is_of_build(file: &File, id: &str) -> bool {
    with_elf(file, |elf| hex(build_id(elf)) == id).unwrap_or(false)
}

impl Cache {
    /// The first that exists, or else the last.
    pub fn among(folders: &[PathBuf]) -> Self {
        Self { folder: folders.iter().find(|folder| folder.exists()).or(folders.last()).cloned().unwrap_or_default() }
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(id).join("debuginfo")
    }

    pub fn open(&self, id: &str) -> Option<File> {
        open_regular(self.path(id)).ok().filter(|file| is_of_build(file, id))
    }

    /// What to download next for a build: its debug file, and then the one that `dwz` has moved parts of that to.
    pub fn lacking(&self, id: &str) -> Option<String> {
        let common = |elf: &Elf| Some(hex(elf.gnu_debugaltlink().ok()??.1));
        let next = self.open(id).map_or(Some(id.to_owned()), |file| with_elf(&file, common).ok()?)?;
        let is_id = (1..=2 * MAX_BUILD_ID_BYTES).contains(&next.len());
        (is_id && self.open(&next).is_none() && !self.was_missed(&next)).then_some(next)
    }

    fn was_missed(&self, id: &str) -> bool {
        let set = || io::read_to_string(open_regular(self.folder.join("cache_miss_s")).ok()?).ok()?.trim().parse().ok();
        let record = self.path(id).metadata().ok().filter(|found| found.len() == 0);
        let age = record.and_then(|record| record.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age.as_secs() < set().unwrap_or(MISS_SECONDS))
    }

    /// A file without a name, so that a download that is cut off leaves nothing behind.
    pub fn scratch_file(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        tempfile::tempfile_in(&self.folder)
    }

    /// Without a download, it records a miss. Other clients see the whole file or none.
    pub fn store(&self, id: &str, download: Option<File>) -> io::Result<()> {
        let folder = self.folder.join(id);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut entry = NamedTempFile::with_prefix_in("debuginfo.", folder)?;
        if let Some(mut download) = download {
            download.rewind()?;
            io::copy(&mut download, entry.as_file_mut())?;
        }
        fs::set_permissions(&entry, Permissions::from_mode(0o400))?;
        Ok(entry.persist(self.path(id)).map(drop)?)
    }
}
