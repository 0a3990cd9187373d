//! One address space: its mappings, resident pages and heap blocks, joined.
//!
//! Each resident page is booked to its mapping's site, less the bytes that live blocks take over. Whatever the kernel
//! counts beyond the known pages is booked to a label, so the sites always add up to the kernel's counters.

mod births;
mod blame;
mod blocks;
mod forks;
mod found;
mod heap;
mod locking;
mod mappings;
mod pages;
mod pieces;
mod pins;
mod resident;

use std::collections::BTreeMap;
use std::rc::Rc;

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

pub use self::births::Birth;
use self::births::Births;
use self::blocks::Blocks;
use self::pages::{Page, Pages};
use super::books::{Books, GroupId};
use super::ledger::{Holdings, Key};
use super::sites::climbs::Climbs;
use super::sites::{Content, Label, Origin, OwnerId, SiteId};
use super::window::{Gauge, HeapCounts, Usage};
use crate::arch::page_size;
use crate::event::{Address, Backing, FileKind, Purpose, Span, ThreadKey};
use crate::profile::Blame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mapping {
    backing: Backing,
    purpose: Purpose,
    accessible: bool,
    huge_page: Option<u64>,
    /// It comes from a snapshot, which events that were already on their way may repeat.
    existing: bool,
    /// A fork has its parent's mappings, and has not asked for them.
    inherited: bool,
    lazily_freed: bool,
    group: GroupId,
    /// The call that made it. It holds the file-backed and shared pages too.
    site: SiteId,
    /// The holder of anonymous pages that are in no block.
    anon_site: SiteId,
    /// The same for those that were found. It differs in an allocator's mapping from before the attach.
    found_site: SiteId,
    /// What its file-backed or shared pages belong to, and the address that offset 0 would have.
    object: Option<(Key, Address)>,
    /// The call that has locked a file's pages.
    lock: Option<SiteId>,
}

impl Mapping {
    /// Who has the bytes of an anonymous page that are in no block.
    #[inline]
    fn holder(&self, page: Page) -> SiteId {
        if page.is_found { self.found_site } else { self.anon_site }
    }

    /// The object, if it lives in memory alone.
    fn memory_object(&self) -> Option<(Key, Address)> {
        self.object.filter(|_| !matches!(self.backing, Backing::File(_, FileKind::Disk)))
    }

    fn moved(self, distance: u64) -> Self {
        Self { object: self.object.map(|(key, base)| (key, base.wrapping_add(distance))), ..self }
    }
}

/// What the kernel counts of one kind of page, anonymous or backed, beyond the pages whose addresses are known.
struct Remainder {
    known_bytes: i64,
    /// How much of it the space came with, at most.
    carried_limit: i64,
    carried: (SiteId, i64),
    unattributed: (SiteId, i64),
    /// Pages of recent faults that have no address yet.
    unplaced_pages: i64,
}

pub struct Space {
    pub usage: Usage,
    pub heap_counts: HeapCounts,
    owner: OwnerId,
    mappings: RangeMap<Address, Mapping>,
    pages: Pages,
    /// Mappings whose address the kernel has handed out again before the event that removes them has arrived.
    displaced: RangeMap<Address, Mapping>,
    displaced_pages: Pages,
    /// `None` after a loss.
    program_break: Option<Address>,
    blocks: Blocks,
    births: Births,
    /// Only where the process may be one of several that take turns at the same work.
    pub climbs: Option<Box<Climbs>>,
    /// It was running before the trace, or is a fork of one that was.
    is_found: bool,
    /// The mapping of the latest block, and its two holders of anonymous pages. Any change of the mappings clears it.
    latest_holder: Option<(Span, [SiteId; 2])>,
    /// The block that each thread's latest call returned.
    latest_blocks: FxHashMap<ThreadKey, Option<Address>>,
    resizes: Vec<heap::Resize>,
    /// Backed, then anonymous.
    remainders: [Remainder; 2],
    /// What is booked of its page tables and of its swapped pages, which only the footprint has.
    unpaged: [(SiteId, i64); 2],
    /// Each space that can share pages with it has a copy.
    family: Rc<()>,
    is_fork: bool,
    holdings: Holdings,
    loans: BTreeMap<Address, forks::Loan>,
    /// Since the loans were last looked at.
    ends_seen: usize,
    locks_new_mappings: bool,
}

const EVERYWHERE: Span = 0..Address::MAX << 16;

fn overlap(first: &Span, second: &Span) -> Span {
    first.start.max(second.start)..first.end.min(second.end)
}

fn length(span: &Span) -> i64 {
    span.end.saturating_sub(span.start) as i64
}

impl Space {
    /// `carried` names the memory that the space comes with.
    pub fn new(books: &mut Books, owner: OwnerId, carried: Label, program_break: Option<Address>) -> Self {
        let remainders = [Content::Backed, Content::Anon].map(|content| Remainder {
            known_bytes: 0,
            carried_limit: 0,
            carried: (books.sites.id(owner, Origin::Label(carried), content), 0),
            unattributed: (books.sites.id(owner, Origin::Label(Label::Unattributed), content), 0),
            unplaced_pages: 0,
        });
        let page_tables = books.sites.id(owner, Origin::Label(Label::PageTables), Content::PageTables);
        Self {
            unpaged: [(page_tables, 0), (remainders[1].unattributed.0, 0)],
            family: Rc::default(),
            is_fork: carried == Label::Inherited,
            holdings: Holdings::default(),
            loans: BTreeMap::new(),
            ends_seen: 0,
            locks_new_mappings: false,
            usage: Usage::default(),
            heap_counts: HeapCounts::default(),
            owner,
            mappings: RangeMap::new(),
            pages: Pages::default(),
            displaced: RangeMap::new(),
            displaced_pages: Pages::default(),
            program_break,
            blocks: Blocks::default(),
            births: Births::default(),
            climbs: None,
            is_found: carried == Label::BeforeAttach,
            latest_holder: None,
            latest_blocks: FxHashMap::default(),
            resizes: Vec::new(),
            remainders,
        }
    }

    /// A child with the same mappings, an empty heap, no locks, and no pages of its own.
    pub fn fork(&mut self, books: &mut Books, owner: OwnerId) -> Self {
        self.enter_new_pages(books);
        let (family, holdings) = (self.family.clone(), self.holdings.clone());
        let empty = Self::new(books, owner, Label::Inherited, self.program_break);
        let mut child = Self { family, holdings, is_found: self.is_found, ..empty };
        for (span, mapping) in self.mappings.iter() {
            let [site, anon_site, found_site] = [mapping.site, mapping.anon_site, mapping.found_site].map(|site| {
                let key = books.sites.key(site);
                books.sites.id(owner, key.origin, key.content)
            });
            child.insert_mapping(
                books,
                span.clone(),
                Mapping { site, anon_site, found_site, lock: None, inherited: true, ..*mapping },
            );
        }
        child
    }

    /// Its last process has ended or replaced it.
    pub fn end(&mut self, books: &mut Books) {
        if let Some(climbs) = self.climbs.take() {
            books.recycling.add_life(&climbs, &mut books.sites, books.now_ns);
        }
        self.leave_family(books);
        self.end_heap(books);
        self.settle(books);
    }

    /// Takes everything off the books.
    pub fn dissolve(&mut self, books: &mut Books) {
        self.end(books);
        self.forget_mappings(books);
        self.forget_levels(books);
    }

    /// Books one page (`sign` 1), or takes it off the books (`sign` -1).
    #[inline]
    fn book_page(&mut self, books: &mut Books, mapping: &Mapping, address: Address, page: Page, sign: i64) {
        let bytes = sign * page_size() as i64;
        self.remainders[usize::from(page.anon)].known_bytes += bytes;
        books.sites.bytes(page.toucher).touched += bytes;
        books.group(mapping.group).resident.add(bytes);
        if !page.anon {
            books.sites.bytes(mapping.site).held += bytes;
            return self.book_backed_page(books, mapping, address, page, sign);
        }
        self.climb(books, page.toucher, Blame::Touch, bytes);
        if mapping.lazily_freed {
            self.usage.add(Gauge::LazilyFreed, bytes);
        }
        let span = address..address + page_size();
        let mut rest = bytes;
        self.blocks.in_page_at(address, |start, block| {
            let part = sign * length(&overlap(&block.span(start), &span));
            books.sites.bytes(block.site).held += part;
            rest -= part;
        });
        books.sites.bytes(mapping.holder(page)).held += rest;
    }

    #[inline]
    fn climb(&mut self, books: &Books, site: SiteId, blame: Blame, bytes: i64) {
        if let Some(climbs) = &mut self.climbs {
            climbs.add(site, blame, bytes, books.now_ns);
        }
    }

    /// The footprint's part of a page that is not anonymous. Shared memory keeps it when it leaves the mapping.
    fn book_backed_page(&mut self, books: &mut Books, mapping: &Mapping, address: Address, page: Page, sign: i64) {
        if let Some((site, (file, base))) = mapping.lock.zip(mapping.object) {
            self.usage.add(Gauge::Locked, sign * page_size() as i64);
            books.locks.change(&mut books.sites, file, address.wrapping_sub(base), site, sign);
        } else if let Some((key @ (Key::File(_) | Key::Unnamed(_)), base)) =
            mapping.memory_object().filter(|_| sign > 0)
        {
            books.objects.touch(&mut books.sites, key, address.wrapping_sub(base), mapping.site, page.toucher);
        }
    }

    /// Books the difference between the kernel's counters and the known pages.
    fn settle(&mut self, books: &mut Books) {
        let levels = [self.usage[Gauge::File] + self.usage[Gauge::Shmem], self.usage[Gauge::Anon]];
        for (remainder, level) in self.remainders.iter_mut().zip(levels) {
            let rest = level as i64 - remainder.known_bytes;
            let carried = rest.clamp(0, remainder.carried_limit);
            for ((site, booked), due) in
                [(&mut remainder.carried, carried), (&mut remainder.unattributed, rest - carried)]
            {
                if *booked != due {
                    let bytes = books.sites.bytes(*site);
                    bytes.held += due - *booked;
                    bytes.touched += due - *booked;
                    *booked = due;
                }
            }
        }
        for ((site, booked), gauge) in self.unpaged.iter_mut().zip([Gauge::PageTables, Gauge::Swap]) {
            let more = self.usage[gauge] as i64 - std::mem::replace(booked, self.usage[gauge] as i64);
            if more != 0 {
                books.sites.add_footprint(*site, more, more);
            }
        }
    }

    /// Brings that gauge up to date, and returns it.
    pub fn count_borrowed(&mut self) -> u64 {
        let inherited = if self.is_fork { self.remainders[1].carried.1 as u64 } else { 0 };
        self.usage[Gauge::Borrowed] = self.usage[Gauge::Anon].min(inherited + self.loans.len() as u64 * page_size());
        self.usage[Gauge::Borrowed]
    }
}
