//! Shared memory that need not be mapped: memfds, files on tmpfs and System V segments.
//!
//! A descriptor of tracer's own would keep a file's pages alive, so each is looked at through the target's.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use tracer_ebpf::record::TMPFS_MAGIC;

use super::queue::Queue;
use super::space::NOTABLE_BYTES;
use crate::capture::files::Files;
use crate::capture::syscall::Source;
use crate::event::{Event, Inode, Resize, SharingEvent, SpaceId};
use crate::host::description::Description;
use crate::host::file::Identity;
use crate::host::snapshot;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    File(Identity),
    Segment(u64),
}

impl Key {
    fn of(file: &Metadata) -> Self {
        Self::File(Identity::of(file))
    }
}

pub struct Segment {
    pub size: u64,
    used_bytes: u64,
}

impl Segment {
    pub fn find(id: u64) -> Option<Self> {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").ok()?;
        table.lines().find_map(|line| {
            let column = |index| line.split_whitespace().nth(index)?.parse::<u64>().ok();
            column(1).filter(|&found| found == id)?;
            Some(Self { size: column(3)?, used_bytes: column(14)? + column(15)? })
        })
    }
}

struct MemoryFile {
    inode: Inode,
    writer: SpaceId,
    /// Where it was last found.
    link: Option<PathBuf>,
    has_name: bool,
    /// What it held before the job came to it.
    older_bytes: u64,
    /// What the job has added.
    bytes: u64,
}

#[derive(Default)]
pub struct MemoryFiles {
    /// Those that can change without a traced call.
    open: FxHashMap<Key, MemoryFile>,
    /// Those that only a name keeps.
    closed: FxHashMap<Key, MemoryFile>,
    sums: Sums,
}

#[derive(Default)]
struct Sums {
    all: u64,
    /// Each with its size as it was last reported and as it is, and its writer.
    changed: FxHashMap<Inode, (u64, u64, SpaceId)>,
}

impl Sums {
    fn resize(&mut self, file: &mut MemoryFile, used_bytes: u64) {
        file.older_bytes = file.older_bytes.min(used_bytes);
        let before = std::mem::replace(&mut file.bytes, used_bytes - file.older_bytes);
        if before != file.bytes {
            self.changed.entry(file.inode).or_insert((before, 0, file.writer)).1 = file.bytes;
            self.all = self.all + file.bytes - before;
        }
    }
}

fn used_bytes(file: &Metadata) -> u64 {
    file.blocks() * 512
}

impl MemoryFiles {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.sums.all
    }

    pub fn may_end_at_close(&self) -> bool {
        self.open.values().any(|file| !file.has_name && file.link.is_some() && file.bytes >= NOTABLE_BYTES)
    }

    pub fn note(&mut self, link: PathBuf, writer: SpaceId, files: &mut Files, events: &mut Queue) {
        let Some(description) = Description::of_link(&link).filter(|file| file.file_system == TMPFS_MAGIC) else {
            return;
        };
        let Some(found) = std::fs::metadata(&link).ok().filter(Metadata::is_file) else { return };
        let (inode, older_bytes) = (files.introduce(description, events).source.inode, used_bytes(&found));
        let new = MemoryFile { inode, writer, link: None, has_name: found.nlink() > 0, older_bytes, bytes: 0 };
        let key = Key::of(&found);
        self.open.entry(key).or_insert_with(|| self.closed.remove(&key).unwrap_or(new)).link = Some(link);
    }

    pub fn note_segment(
        &mut self,
        id: u64,
        segment: &Segment,
        writer: SpaceId,
        files: &mut Files,
        events: &mut Queue,
    ) -> Source {
        let description = Description::in_memory(format!("[System V segment {id}]").as_ref(), id);
        let (source, older_bytes) = (files.introduce(description, events).source, segment.used_bytes);
        let new = MemoryFile { inode: source.inode, writer, link: None, has_name: true, older_bytes, bytes: 0 };
        self.open.entry(Key::Segment(id)).or_insert(new);
        source
    }

    /// The followed file that has this name and no other.
    pub fn with_only_name(&self, path: &Path) -> Option<Key> {
        let key = Key::of(&path.symlink_metadata().ok().filter(|file| file.nlink() == 1)?);
        (self.open.contains_key(&key) || self.closed.contains_key(&key)).then_some(key)
    }

    pub fn unlinked(&mut self, key: Key) {
        self.open.extend(self.closed.remove_entry(&key));
        self.open.entry(key).and_modify(|file| file.has_name = false);
    }

    /// Brings the sizes up to date. `threads` has one thread of each process.
    pub fn refresh(&mut self, threads: impl Iterator<Item = u32> + Clone) {
        let mut descriptors = None;
        let left = self.open.extract_if(|&key, file| {
            let inode = match key {
                Key::File(identity) => identity.inode,
                Key::Segment(id) => {
                    let segment = Segment::find(id);
                    file.has_name = segment.is_some();
                    self.sums.resize(file, segment.map_or(0, |segment| segment.used_bytes));
                    return !file.has_name;
                }
            };
            let look = |link: &PathBuf| link.metadata().ok().filter(|found| Key::of(found) == key);
            let found = file.link.as_ref().and_then(look).or_else(|| {
                file.link = descriptors.get_or_insert_with(|| list_descriptors(threads.clone())).remove(&key);
                file.link.as_ref().and_then(look)
            });
            if let Some(found) = found {
                file.has_name = found.nlink() > 0;
                self.sums.resize(file, used_bytes(&found));
                return false;
            }
            let is_mapped = || threads.clone().any(|thread| snapshot::maps_inode(thread, inode));
            file.has_name || file.bytes < NOTABLE_BYTES || !is_mapped()
        });
        for (key, mut file) in left.collect::<Vec<_>>() {
            if file.has_name {
                self.closed.insert(key, file);
            } else {
                self.sums.resize(&mut file, 0);
            }
        }
    }

    /// Reports the files that have shrunk, and then those that have grown.
    pub fn report(&mut self, events: &mut Queue) {
        let mut changed: Vec<_> = self.sums.changed.drain().collect();
        changed.sort_by_key(|&(_, (before, now, _))| now > before);
        for (inode, (_, bytes, space)) in changed {
            let cause =
                if bytes == 0 { Resize::Shrunk } else { Resize::Written { space, most_bytes: bytes, stack: None } };
            events.send(Event::Sharing(SharingEvent::MemoryFile { inode, bytes, cause }));
        }
    }
}

fn list_descriptors(threads: impl Iterator<Item = u32>) -> FxHashMap<Key, PathBuf> {
    let entries = threads.filter_map(|thread| std::fs::read_dir(format!("/proc/{thread}/fd")).ok()).flatten().flatten();
    entries.filter_map(|entry| Some((Key::of(&entry.path().metadata().ok()?), entry.path()))).collect()
}
