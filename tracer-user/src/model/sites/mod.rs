//! The bytes of each call site: now, and at each peak that has stacks.

pub mod climbs;
pub mod earlier;
pub mod growth;
mod history;
pub mod lately;
pub mod recycling;

use rustc_hash::FxHashMap;

use self::earlier::Earlier;
use self::lately::{Lately, Noted};
use super::window::{AtPeak, Epoch, HeapCounts, PerPeak};
use crate::event::{FileId, StackId};
use crate::metric::Metric;
use crate::profile::{Blame, Frame, FrameKind};

/// A name for memory that has no call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    AllocatorSlack,
    ThreadStacks,
    ProgramData,
    Inherited,
    BeforeAttach,
    LazilyFreed,
    LostEvents,
    PageTables,
    /// The kernel's count less everything that has a site. The one site that can be negative.
    Unattributed,
}

impl Label {
    pub fn frame(self) -> Frame {
        let name = match self {
            Self::AllocatorSlack => "[allocator slack]",
            Self::ThreadStacks => "[thread stacks]",
            Self::ProgramData => "[program data]",
            Self::Inherited => "[inherited]",
            Self::BeforeAttach => "[before attach]",
            Self::LazilyFreed => "[lazily freed]",
            Self::LostEvents => "[lost events]",
            Self::PageTables => "[page tables]",
            Self::Unattributed => "[unattributed]",
        };
        Frame::bare(FrameKind::Label, name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Stack(StackId),
    Label(Label),
    /// [`Label::BeforeAttach`], in this mapping.
    Before(Earlier),
    /// The kind of its pages is all that names it.
    Unknown,
}

impl From<Option<StackId>> for Origin {
    fn from(stack: Option<StackId>) -> Self {
        stack.map_or(Self::Label(Label::LostEvents), Self::Stack)
    }
}

/// What kind of pages a site has. Only `Anon` sites count in `peak_anon`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    Anon,
    Shared,
    Disk(FileId),
    Memory(FileId),
    /// File-backed or shared, with no known file.
    Backed,
    /// These are only in the footprint.
    Copy,
    Locked(FileId),
    Huge,
    Kernel,
    PageTables,
}

impl Content {
    pub fn is_file_backed(self) -> bool {
        matches!(self, Self::Disk(_) | Self::Backed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnerId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteKey {
    pub owner: OwnerId,
    pub origin: Origin,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

#[derive(Clone, Copy, Debug, Default)]
pub struct Bytes {
    /// Resident, by allocation.
    pub held: i64,
    /// Resident, by first touch.
    pub touched: i64,
    /// In live heap blocks.
    pub heap: i64,
    /// In accessible mappings that the site made for itself, and not for the allocator.
    pub own_mapped: i64,
}

/// A site's heap blocks, in the processes that are running.
#[derive(Clone, Copy, Default)]
pub struct Turnover {
    pub live: i64,
    pub frees: i64,
}

pub struct Site {
    pub key: SiteKey,
    pub counts: HeapCounts,
    pub turnover: Turnover,
    now: Bytes,
    /// What it has of the footprint beyond its anonymous pages, by allocation and by touch. Pages that the ledger has
    /// taken over count against it.
    beyond_anon: [i64; 2],
    mapped: i64,
    /// Before the latest change.
    most_held: i64,
    at_footprint: AtPeak<Bytes>,
    at_anon: AtPeak<Bytes>,
    at_rss: AtPeak<Bytes>,
    at_heap: AtPeak<i64>,
    at_virtual: AtPeak<i64>,
    noted: Noted,
}

impl Site {
    pub fn virtual_metric(&self) -> Metric {
        match self.key.content {
            Content::Anon | Content::Shared => Metric::PeakVirtualAnon,
            _ => Metric::PeakVirtualFile,
        }
    }

    pub fn now(&self) -> Bytes {
        self.now
    }

    /// The most that it has had resident.
    pub fn most_held(&self) -> i64 {
        self.most_held.max(self.now.held)
    }

    /// Its part of the footprint, in which each page counts once.
    #[inline]
    pub fn footprint(&self) -> Bytes {
        let is_inherited =
            matches!(self.key.origin, Origin::Label(Label::Inherited) | Origin::Before(Earlier::Inherited));
        let is_counted = self.key.content == Content::Anon && !is_inherited;
        let (own, [held, touched]) = (if is_counted { self.now } else { Bytes::default() }, self.beyond_anon);
        Bytes { held: own.held + held, touched: own.touched + touched, ..own }
    }

    /// What growth is measured by. A heap block counts whole, touched or not.
    pub fn live_bytes(&self, blame: Blame) -> u64 {
        let now =
            if matches!(self.key.content, Content::Copy | Content::Memory(_)) { self.footprint() } else { self.now };
        match blame {
            Blame::Allocation => now.held.max(now.heap).max(0) as u64,
            Blame::Touch => now.touched.max(0) as u64,
        }
    }

    pub fn at_peak_footprint(&self, epochs: &PerPeak<Epoch>) -> Bytes {
        self.at_footprint.get(epochs[Metric::PeakFootprint], self.footprint())
    }

    #[inline]
    fn preserve_footprint(&mut self, epochs: &PerPeak<Epoch>) {
        if self.at_footprint.is_behind(epochs[Metric::PeakFootprint]) {
            self.at_footprint.preserve(epochs[Metric::PeakFootprint], self.footprint());
        }
    }

    pub fn at_peak_anon(&self, epochs: &PerPeak<Epoch>) -> Bytes {
        let anon = self.key.content == Content::Anon;
        if anon { self.at_anon.get(epochs[Metric::PeakAnon], self.now) } else { Bytes::default() }
    }

    pub fn at_peak_rss(&self, epochs: &PerPeak<Epoch>) -> Bytes {
        self.at_rss.get(epochs[Metric::PeakRss], self.now)
    }

    pub fn at_peak_heap(&self, epochs: &PerPeak<Epoch>) -> i64 {
        self.at_heap.get(epochs[Metric::PeakHeap], self.now.heap)
    }

    pub fn at_peak_virtual(&self, epochs: &PerPeak<Epoch>) -> i64 {
        self.at_virtual.get(epochs[self.virtual_metric()], self.mapped)
    }
}

#[derive(Default)]
pub struct Sites {
    pub epochs: PerPeak<Epoch>,
    ids: FxHashMap<SiteKey, SiteId>,
    sites: Vec<Site>,
    lately: Lately,
}

impl Sites {
    #[inline]
    pub fn id(&mut self, owner: OwnerId, origin: Origin, content: Content) -> SiteId {
        *self.ids.entry(SiteKey { owner, origin, content }).or_insert_with_key(|&key| {
            self.sites.push(Site {
                key,
                counts: HeapCounts::default(),
                turnover: Turnover::default(),
                now: Bytes::default(),
                beyond_anon: [0; 2],
                mapped: 0,
                most_held: 0,
                at_footprint: AtPeak::default(),
                at_anon: AtPeak::default(),
                at_rss: AtPeak::default(),
                at_heap: AtPeak::default(),
                at_virtual: AtPeak::default(),
                noted: Noted::default(),
            });
            SiteId(self.sites.len() as u32 - 1)
        })
    }

    pub fn get(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub fn key(&self, id: SiteId) -> SiteKey {
        self.sites[id.0 as usize].key
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Site> {
        self.sites.iter()
    }

    /// The site's present bytes, for changing.
    #[inline]
    pub fn bytes(&mut self, id: SiteId) -> &mut Bytes {
        let site = &mut self.sites[id.0 as usize];
        site.preserve_footprint(&self.epochs);
        self.lately.before_change(id, site);
        site.at_anon.preserve(self.epochs[Metric::PeakAnon], site.now);
        site.at_rss.preserve(self.epochs[Metric::PeakRss], site.now);
        site.at_heap.preserve(self.epochs[Metric::PeakHeap], site.now.heap);
        site.most_held = site.most_held();
        &mut site.now
    }

    /// Changes the site's part of the footprint, and of nothing else.
    pub fn add_footprint(&mut self, id: SiteId, held: i64, touched: i64) {
        let site = &mut self.sites[id.0 as usize];
        site.preserve_footprint(&self.epochs);
        self.lately.before_change(id, site);
        site.beyond_anon = [site.beyond_anon[0] + held, site.beyond_anon[1] + touched];
    }

    /// The site with the same owner and origin, for another kind of page.
    pub fn with_content(&mut self, id: SiteId, content: Content) -> SiteId {
        let key = self.key(id);
        self.id(key.owner, key.origin, content)
    }

    pub fn add_mapped(&mut self, id: SiteId, bytes: i64) {
        let site = &mut self.sites[id.0 as usize];
        site.at_virtual.preserve(self.epochs[site.virtual_metric()], site.mapped);
        site.mapped += bytes;
    }

    #[inline]
    pub fn counts(&mut self, id: SiteId) -> &mut HeapCounts {
        &mut self.sites[id.0 as usize].counts
    }

    #[inline]
    pub fn turnover(&mut self, id: SiteId) -> &mut Turnover {
        &mut self.sites[id.0 as usize].turnover
    }
}
