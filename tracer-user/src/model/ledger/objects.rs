//! Shared memory and the kernel's rings: objects whose pages belong to no one address space.
//!
//! A page is booked when it is first touched or written. An object whose size the backend reports lives until that is 0,
//! and any other for as long as it is mapped.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::arch::page_size;
use crate::event::{FileId, Inode, KeptMemory, Resize};
use crate::metric::Metric;
use crate::model::sites::{SiteId, Sites};
use crate::model::window::{AtPeak, scale_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    File(Inode),
    /// One call made it, and forks inherit it.
    Unnamed(u64),
    Ring(u64),
}

/// The memory files of one path, together.
#[derive(Default)]
pub struct NamedFile {
    /// The row that first wrote to one, or mapped one.
    pub writer: Option<u32>,
    pub bytes: u64,
    pub at_peak: AtPeak<u64>,
}

#[derive(Default)]
struct Object {
    /// The path under which a file got its first page. It may have been renamed since.
    name: Option<FileId>,
    /// By holder and toucher.
    parts: BTreeMap<(SiteId, SiteId), u64>,
    bytes: u64,
    /// A bit for each page that has been seen in a mapping.
    touched: FxHashMap<u64, u64>,
    /// Booked, at offsets that are not known.
    unplaced: u64,
    mapped: i64,
    mapper: Option<SiteId>,
    size: Option<u64>,
    /// What it held before the tree came to it, which counts only while it is mapped.
    older: u64,
}

impl Object {
    fn own_size(&self) -> u64 {
        self.size.unwrap_or(0) - self.older
    }

    /// What the tree has put into it.
    fn made(&self) -> u64 {
        self.bytes.saturating_sub(self.older).max(self.own_size())
    }

    /// Returns whether the page is new to it.
    fn mark(&mut self, offset: u64) -> bool {
        let (seen, bit) =
            (self.touched.entry(offset / page_size() / 64).or_default(), 1 << (offset / page_size() % 64));
        std::mem::replace(seen, *seen | bit) & bit == 0
    }

    fn add(&mut self, sites: &mut Sites, (holder, toucher): (SiteId, SiteId), bytes: u64) {
        *self.parts.entry((holder, toucher)).or_default() += bytes;
        self.bytes += bytes;
        sites.add_footprint(holder, bytes as i64, 0);
        sites.add_footprint(toucher, 0, bytes as i64);
    }

    /// Nothing says which pages have gone, so each part gives up its share.
    fn shrink_to(&mut self, sites: &mut Sites, bytes: u64) {
        if bytes >= self.bytes {
            return;
        }
        let before = Vec::from_iter(self.parts.values().copied());
        scale_to(self.parts.values_mut(), bytes);
        for ((&(holder, toucher), &now), before) in self.parts.iter().zip(before) {
            sites.add_footprint(holder, now as i64 - before as i64, 0);
            sites.add_footprint(toucher, 0, now as i64 - before as i64);
        }
        self.parts.retain(|_, bytes| *bytes > 0);
        (self.bytes, self.unplaced, self.touched) = (bytes, bytes, FxHashMap::default());
    }
}

#[derive(Default)]
pub struct Objects {
    all: FxHashMap<Key, Object>,
    made: u64,
    /// Those that may have lost their last mapping.
    idle: Vec<Key>,
    pub files: FxHashMap<FileId, NamedFile>,
    pub shared_bytes: u64,
    /// The part of that which reports of sizes account for.
    pub reported_bytes: u64,
    /// The part that the tree has put there.
    pub made_bytes: u64,
    pub ring_bytes: u64,
}

impl Objects {
    pub fn unnamed(&mut self) -> Key {
        self.made += 1;
        Key::Unnamed(self.made)
    }

    /// All of a ring's pages are there from its start.
    pub fn add_ring(&mut self, sites: &mut Sites, site: SiteId, bytes: u64) -> Key {
        self.made += 1;
        let key = Key::Ring(self.made);
        self.change(sites, key, |ring, sites| ring.add(sites, (site, site), bytes));
        self.idle.push(key);
        key
    }

    /// `bytes` is negative for a mapping that goes.
    pub fn map(&mut self, key: Key, site: SiteId, bytes: i64) {
        let object = self.all.entry(key).or_default();
        object.mapper.get_or_insert(site);
        object.mapped += bytes;
        self.idle.extend((object.mapped == 0).then_some(key));
    }

    pub fn touch(&mut self, sites: &mut Sites, key: Key, offset: u64, holder: SiteId, toucher: SiteId) {
        self.change(sites, key, |object, sites| match object.mark(offset) {
            true if object.unplaced >= page_size() => object.unplaced -= page_size(),
            true => object.add(sites, (holder, toucher), page_size()),
            false => {}
        });
    }

    /// All that it holds is the tree's from now on. What is not booked yet goes to the call that mapped it, or to `site`.
    pub fn adopt(&mut self, sites: &mut Sites, kept: &KeptMemory, site: SiteId) {
        self.change(sites, Key::File(kept.inode), |object, sites| {
            kept.filled
                .iter()
                .flat_map(|run| run.clone().step_by(page_size() as usize))
                .for_each(|at| _ = object.mark(at));
            let placed = object.touched.values().map(|bits| u64::from(bits.count_ones())).sum::<u64>() * page_size();
            let (site, more) = (object.mapper.unwrap_or(site), kept.bytes.saturating_sub(object.bytes));
            object.add(sites, (site, site), more);
            (object.size, object.older, object.unplaced) = (Some(kept.bytes), 0, object.bytes.saturating_sub(placed));
        });
    }

    /// Takes the pages in this range out of it.
    pub fn punch(&mut self, sites: &mut Sites, key: Key, offset: u64, bytes: u64) {
        self.change(sites, key, |object, sites| {
            let (mut touched, mut gone) = (std::mem::take(&mut object.touched), 0);
            let pages = offset / page_size()..offset.saturating_add(bytes) / page_size();
            for word in pages.start / 64..pages.end.div_ceil(64) {
                let Some(seen) = touched.get_mut(&word) else { continue };
                let hole =
                    (0..64).filter(|bit| pages.contains(&(word * 64 + bit))).fold(0, |hole, bit| hole | 1 << bit);
                gone += u64::from((*seen & hole).count_ones()) * page_size();
                *seen &= !hole;
            }
            object.shrink_to(sites, object.bytes.saturating_sub(gone));
            (object.touched, object.unplaced) = (touched, 0);
        });
    }

    /// Growth goes to the `writer`, or to the call that mapped the file if the writer has no stack.
    pub fn resize(&mut self, sites: &mut Sites, inode: Inode, size: u64, cause: Resize, writer: Option<SiteId>) {
        let (key, has_shrunk) = (Key::File(inode), matches!(cause, Resize::Shrunk | Resize::ShrunkOutside));
        if has_shrunk && !self.all.contains_key(&key) {
            return;
        }
        self.change(sites, key, |object, sites| {
            let (most_added, has_stack) = match cause {
                Resize::Written { most_bytes, stack, .. } => (most_bytes, stack.is_some()),
                Resize::Found | Resize::Shrunk | Resize::ShrunkOutside => (0, false),
            };
            let older = if object.size.is_none() { size.saturating_sub(most_added) } else { object.older };
            (object.size, object.older) = (Some(size), older.min(size));
            if cause != Resize::Found {
                object.shrink_to(sites, size);
            }
            let grown = object.own_size().saturating_sub(object.bytes);
            if let Some(site) = writer.filter(|_| has_stack).or(object.mapper).or(writer).filter(|_| grown > 0) {
                object.add(sites, (site, site), grown);
                object.unplaced += grown;
            }
            object.size.take_if(|size| *size == 0 && has_shrunk);
        });
        self.idle.extend((cause != Resize::Found).then_some(key));
    }

    /// As last reported.
    pub fn size_of(&self, inode: Inode) -> Option<u64> {
        self.all.get(&Key::File(inode))?.size
    }

    /// Any file may have been deleted unseen.
    pub fn forget_sizes(&mut self, sites: &mut Sites) {
        for key in Vec::from_iter(self.all.keys().copied()) {
            self.change(sites, key, |object, _| (object.size, object.older) = (None, 0));
            self.idle.push(key);
        }
    }

    /// Ends what no mapping keeps any more. A mapping that moves is briefly none, so this waits for the end of an event.
    #[inline]
    pub fn sweep(&mut self, sites: &mut Sites) {
        while let Some(key) = self.idle.pop() {
            if self.all.get(&key).is_none_or(|object| object.mapped > 0) {
                continue;
            }
            self.change(sites, key, |object, sites| {
                object.shrink_to(sites, if object.size.is_some() { object.made() } else { 0 });
            });
            if self.all[&key].bytes + self.all[&key].size.unwrap_or(0) == 0 {
                self.all.remove(&key);
            }
        }
    }

    fn change(&mut self, sites: &mut Sites, key: Key, change: impl FnOnce(&mut Object, &mut Sites)) {
        let object = self.all.entry(key).or_default();
        let (booked, reported, made) = (object.bytes, object.own_size(), object.made());
        change(object, sites);
        self.reported_bytes = self.reported_bytes + object.own_size() - reported;
        if !matches!(key, Key::Ring(_)) {
            self.made_bytes = self.made_bytes + object.made() - made;
        }
        let sum = if matches!(key, Key::Ring(_)) { &mut self.ring_bytes } else { &mut self.shared_bytes };
        *sum = *sum + object.bytes - booked;
        if let Key::File(inode) = key
            && object.bytes != booked
        {
            let file = self.files.entry(*object.name.get_or_insert(inode.file)).or_default();
            file.at_peak.preserve(sites.epochs[Metric::PeakFootprint], file.bytes);
            file.bytes = file.bytes + object.bytes - booked;
        }
    }
}
