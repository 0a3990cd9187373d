//! The files behind BPF's ids.

use rustc_hash::FxHashMap;
use tracer_ebpf::record::SENT_FILE_SLOTS;

use crate::capture::files::Known;
use crate::event::Inode;

/// Four times as many as BPF can follow. It says nothing of the end of a file that never had a page.
const MOST_FOLLOWED: usize = 1 << 16;

/// BPF remembers one id in each slot, and announces any other anew before it uses it. So this needs only that one, and the
/// one before it for records that were on their way, however many files there are.
#[derive(Default)]
pub struct KnownFiles {
    /// By slot, the latest first.
    slots: FxHashMap<u32, Vec<(u64, Known)>>,
    /// The memory files whose shrinking BPF reports, each with whether it has had pages.
    followed: FxHashMap<u64, (Inode, bool)>,
}

fn slot(id: u64) -> u32 {
    id as u32 % SENT_FILE_SLOTS
}

impl KnownFiles {
    pub fn insert(&mut self, id: u64, known: Known) {
        let slot = self.slots.entry(slot(id)).or_insert_with(|| Vec::with_capacity(1));
        let before = slot.drain(..).find(|&(other, _)| other != id);
        slot.reserve_exact(1 + usize::from(before.is_some()));
        slot.extend([(id, known)].into_iter().chain(before));
    }

    pub fn get(&mut self, id: u64) -> Option<&mut Known> {
        self.slots.get_mut(&slot(id))?.iter_mut().find(|(other, _)| *other == id).map(|(_, known)| known)
    }

    pub fn follow(&mut self, id: u64, inode: Inode, bytes: u64) {
        if self.followed.len() >= MOST_FOLLOWED {
            self.followed.retain(|_, &mut (_, has_had_pages)| has_had_pages);
        }
        self.followed.insert(id, (inode, bytes > 0));
    }

    /// The memory file that has shrunk to this size. BPF stops following one that is empty.
    pub fn shrunk(&mut self, id: u64, bytes: u64) -> Option<Inode> {
        let found = if bytes == 0 { self.followed.remove(&id) } else { self.followed.get(&id).copied() };
        found.map(|(inode, _)| inode)
    }
}
