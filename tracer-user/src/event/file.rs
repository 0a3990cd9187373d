//! Which file an event is about.

use std::hash::{Hash, Hasher};

/// A path that [`Event::File`](super::Event::File) has introduced. Ids count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(pub u32);

/// One file. Several can have the same path, as memfds of one name do, and a file on tmpfs is the same under any path.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Inode {
    /// The path by which it was reached.
    pub file: FileId,
    /// The tmpfs in which its number counts. For other files, the path stands in.
    pub volume: Option<(u32, u32)>,
    pub number: u64,
}

impl Inode {
    fn identity(&self) -> impl Eq + Hash + use<> {
        (self.volume.ok_or(self.file), self.number)
    }
}

impl PartialEq for Inode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Hash for Inode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
