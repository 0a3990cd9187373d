//! What a phase covers, and how much that has now.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::{ProcessKey, SpaceId};
use crate::model::memory::Memory;
use crate::model::sites::Content;
use crate::model::window::{Gauge, Usage};
use crate::profile::Composition;

pub struct Scope {
    processes: FxHashSet<ProcessKey>,
    /// Nothing else was running at its start. It then has the tree's own figures, less those of the `listed` spaces.
    /// Otherwise it has their sum.
    pub is_whole: bool,
    listed: FxHashMap<SpaceId, Usage>,
    sum: Usage,
    /// The space that began it, and what that had in common with others then.
    first: (SpaceId, u64),
    /// What that had mapped or made of shared memory, and what has been made or removed since.
    pub shared_bytes: i64,
    /// A listed space may have had pages in common with another.
    pub has_shared: bool,
}

impl Scope {
    /// `helper` has made the mark for the process, and is left out.
    pub fn new(process: ProcessKey, space: SpaceId, helper: Option<SpaceId>, memory: &Memory) -> Self {
        let helper = helper.filter(|&helper| helper != space);
        let is_whole = memory.spaces().len() <= 1 + helper.iter().len();
        let (all, own) = memory.usage_of(space).unwrap_or_default();
        let listed = if is_whole { helper } else { Some(space) };
        let mut scope = Self {
            processes: FxHashSet::from_iter([process]),
            is_whole,
            listed: listed.into_iter().map(|id| (id, Usage::default())).collect(),
            sum: Usage::default(),
            first: (space, all[Gauge::Anon] - own),
            shared_bytes: all[Gauge::Shmem].max(if is_whole { 0 } else { made_shared(space, memory) }) as i64,
            has_shared: false,
        };
        scope.read(None, memory);
        scope
    }

    #[inline]
    pub fn covers(&self, space: SpaceId) -> bool {
        self.listed.contains_key(&space) != self.is_whole
    }

    pub fn first_space(&self) -> SpaceId {
        self.first.0
    }

    /// A process has a new image. `parent` is the one that has just made it, if any has.
    pub fn start(&mut self, process: ProcessKey, parent: Option<ProcessKey>, space: SpaceId) {
        let is_covered = self.processes.contains(&parent.unwrap_or(process));
        self.processes.extend(is_covered.then_some(process));
        if is_covered != self.is_whole {
            self.listed.entry(space).or_default();
        }
    }

    pub fn end(&mut self, process: ProcessKey) {
        self.processes.remove(&process);
    }

    pub fn leave_out(&mut self, space: SpaceId, memory: &Memory) {
        if self.is_whole {
            self.listed.entry(space).or_default();
            self.read(Some(space), memory);
        } else if let Some(usage) = self.listed.remove(&space) {
            self.sum.replace(&usage, &Usage::default());
        }
    }

    /// Brings this space up to date, or else all.
    #[inline]
    pub fn read(&mut self, space: Option<SpaceId>, memory: &Memory) {
        match space {
            Some(space) => self.read_one(space, memory),
            None => Vec::from_iter(self.listed.keys().copied()).into_iter().for_each(|id| self.read_one(id, memory)),
        }
    }

    fn read_one(&mut self, space: SpaceId, memory: &Memory) {
        let Some(known) = self.listed.get_mut(&space) else { return };
        let found = memory.usage_of(space);
        let (mut usage, own) = found.unwrap_or_default();
        self.has_shared |= own < usage[Gauge::Anon] || usage[Gauge::Shmem] + usage[Gauge::Hugetlb] > 0;
        usage[Gauge::Anon] = usage[Gauge::Anon].min(own + if space == self.first.0 { self.first.1 } else { 0 });
        self.sum.replace(&std::mem::replace(known, usage), &usage);
        if found.is_none() {
            self.listed.remove(&space);
        }
    }

    #[inline]
    pub fn totals(&self, memory: &Memory) -> Composition {
        let listed = self.sum.composition();
        if self.is_whole {
            let (tree, heap) = (memory.whole.parts, memory.whole.usage[Gauge::Heap]);
            return Composition {
                anon_bytes: tree.anon_bytes.saturating_sub(listed.anon_bytes),
                swap_bytes: tree.swap_bytes.saturating_sub(listed.swap_bytes),
                page_table_bytes: tree.page_table_bytes.saturating_sub(listed.page_table_bytes),
                heap_bytes: Some(heap.saturating_sub(self.sum[Gauge::Heap])),
                ..tree
            };
        }
        let mapped = self.listed.values().filter(|_| listed.shmem_bytes > 0).map(|usage| usage[Gauge::Shmem]).max();
        Composition { shmem_bytes: mapped.unwrap_or(0).max(self.shared_bytes.max(0) as u64), ..listed }
    }
}

/// The shared memory and memory files that this space has filled, mapped or not.
fn made_shared(space: SpaceId, memory: &Memory) -> u64 {
    let (sites, owner) = (&memory.books.sites, memory.owner_of(space));
    let large = if memory.whole.parts.shmem_bytes > 0 { sites.listed() } else { &[] };
    let own = large.iter().filter(|&&id| {
        Some(sites.key(id).owner) == owner && matches!(sites.key(id).content, Content::Shared | Content::Memory(_))
    });
    own.map(|&id| sites.get(id).blamed().held.max(0) as u64).sum()
}
