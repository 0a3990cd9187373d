//! The tables that all address spaces write to.

use rustc_hash::FxHashMap;

use super::ledger::{Ledger, Locks, Objects};
use super::sites::Sites;
use super::sites::recycling::Recycling;
use crate::event::{Backing, FileId, FileKind, Purpose};

/// A row of the table of mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    File(FileId, FileKind),
    /// A file that is mapped as a program or a library.
    Image(FileId, FileKind),
    Kind(&'static str),
}

impl Group {
    pub fn of(backing: Backing, purpose: Purpose, huge: bool) -> Self {
        Self::Kind(match (backing, purpose) {
            (Backing::File(file, kind), Purpose::Image) => return Self::Image(file, kind),
            (Backing::File(file, kind), _) => return Self::File(file, kind),
            _ if huge => "[hugetlb]",
            (Backing::Kernel, _) => "[kernel]",
            (_, Purpose::Segment(_)) => "[System V shared memory]",
            (Backing::SharedAnonymous, _) => "[shared anonymous]",
            (_, Purpose::Allocator) => "[heap]",
            (_, Purpose::MainStack | Purpose::ThreadStack) => "[thread stacks]",
            (_, Purpose::Image) => "[program data]",
            (_, Purpose::General) => "[anonymous]",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(u32);

#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub now: i64,
    pub highest: i64,
}

impl Level {
    #[inline]
    pub fn add(&mut self, bytes: i64) {
        self.now += bytes;
        self.highest = self.highest.max(self.now);
    }
}

pub struct GroupUse {
    pub group: Group,
    pub mapped: Level,
    pub resident: Level,
}

#[derive(Default)]
pub struct Books {
    /// The time of the present event, from the start.
    pub now_ns: u64,
    pub sites: Sites,
    pub recycling: Recycling,
    pub ledger: Ledger,
    pub objects: Objects,
    pub locks: Locks,
    /// Of hugetlb mappings, summed over the spaces.
    pub huge_mapped_bytes: u64,
    /// By [`FileId`].
    pub paths: Vec<String>,
    pub groups: Vec<GroupUse>,
    group_ids: FxHashMap<Group, GroupId>,
    /// Allocations by the number of bits in their size less one.
    pub size_classes: Vec<u64>,
}

impl Books {
    pub fn group_id(&mut self, group: Group) -> GroupId {
        *self.group_ids.entry(group).or_insert_with(|| {
            self.groups.push(GroupUse { group, mapped: Level::default(), resident: Level::default() });
            GroupId(self.groups.len() as u32 - 1)
        })
    }

    #[inline]
    pub fn group(&mut self, id: GroupId) -> &mut GroupUse {
        &mut self.groups[id.0 as usize]
    }

    #[inline]
    pub fn count_size(&mut self, size: u64) {
        let class = (u64::BITS - size.saturating_sub(1).leading_zeros()) as usize;
        if class >= self.size_classes.len() {
            self.size_classes.resize(class + 1, 0);
        }
        self.size_classes[class] += 1;
    }
}
