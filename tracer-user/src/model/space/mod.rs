//! One address space: its mappings, resident pages and heap blocks, joined.
//!
//! Each resident page is booked to its mapping's site, less the bytes that live blocks take over. Whatever the kernel
//! counts beyond the known pages is booked to a label, so the sites always add up to the kernel's counters.

mod blocks;
mod heap;
mod mappings;
mod pages;
mod resident;

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use self::blocks::Blocks;
use self::pages::{Page, Pages};
use super::sites::books::{Books, GroupId};
use super::sites::{Content, Label, Origin, OwnerId, SiteId};
use super::window::{Gauge, HeapCounts, Usage};
use crate::arch::PAGE;
use crate::event::{Address, Backing, Purpose, Span, ThreadKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mapping {
    backing: Backing,
    purpose: Purpose,
    accessible: bool,
    huge_page: Option<u64>,
    /// It comes from a snapshot, which events that were already on their way may repeat.
    existing: bool,
    lazily_freed: bool,
    group: GroupId,
    /// The call that made it. It holds the file-backed and shared pages too.
    site: SiteId,
    /// The holder of anonymous pages that are in no block.
    anon_site: SiteId,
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
    program_break: Address,
    blocks: Blocks,
    /// The mapping of the latest block, and its holder of anonymous pages. Any change of the mappings clears it.
    latest_holder: Option<(Span, SiteId)>,
    /// The block that each thread's latest call returned.
    latest_blocks: FxHashMap<ThreadKey, Option<Address>>,
    resizes: Vec<heap::Resize>,
    /// Backed, then anonymous.
    remainders: [Remainder; 2],
}

const EVERYWHERE: Span = 0..Address::MAX - (PAGE - 1);

fn overlap(first: &Span, second: &Span) -> Span {
    first.start.max(second.start)..first.end.min(second.end)
}

fn length(span: &Span) -> i64 {
    span.end.saturating_sub(span.start) as i64
}

impl Space {
    /// `carried` names the memory that the space comes with.
    pub fn new(books: &mut Books, owner: OwnerId, carried: Label, program_break: Address) -> Self {
        let remainders = [Content::Backed, Content::Anon].map(|content| Remainder {
            known_bytes: 0,
            carried_limit: 0,
            carried: (books.sites.id(owner, Origin::Label(carried), content), 0),
            unattributed: (books.sites.id(owner, Origin::Label(Label::Unattributed), content), 0),
            unplaced_pages: 0,
        });
        Self {
            usage: Usage::default(),
            heap_counts: HeapCounts::default(),
            owner,
            mappings: RangeMap::new(),
            pages: Pages::default(),
            displaced: RangeMap::new(),
            displaced_pages: Pages::default(),
            program_break,
            blocks: Blocks::default(),
            latest_holder: None,
            latest_blocks: FxHashMap::default(),
            resizes: Vec::new(),
            remainders,
        }
    }

    /// A child with the same mappings, an empty heap, and no pages of its own.
    pub fn fork(&self, books: &mut Books, owner: OwnerId) -> Self {
        let mut child = Self::new(books, owner, Label::Inherited, self.program_break);
        for (span, mapping) in self.mappings.iter() {
            let [site, anon_site] = [mapping.site, mapping.anon_site].map(|site| {
                let key = books.sites.key(site);
                books.sites.id(owner, key.origin, key.content)
            });
            child.insert_mapping(books, span.clone(), Mapping { site, anon_site, ..*mapping });
        }
        child
    }

    /// Takes everything off the books.
    pub fn dissolve(&mut self, books: &mut Books) {
        self.end_heap(books);
        self.forget_mappings(books);
        self.forget_levels(books);
    }

    /// Books one page (`sign` 1), or takes it off the books (`sign` -1).
    #[inline]
    fn book_page(&mut self, books: &mut Books, mapping: &Mapping, address: Address, page: Page, sign: i64) {
        let bytes = sign * PAGE as i64;
        self.remainders[usize::from(page.anon)].known_bytes += bytes;
        books.sites.bytes(page.toucher).touched += bytes;
        books.group(mapping.group).resident.add(bytes);
        if !page.anon {
            books.sites.bytes(mapping.site).held += bytes;
            return;
        }
        if mapping.lazily_freed {
            self.usage.add(Gauge::LazilyFreed, bytes);
        }
        let span = address..address + PAGE;
        let mut rest = bytes;
        self.blocks.in_page_at(address, |start, block| {
            let part = sign * length(&overlap(&block.span(start), &span));
            books.sites.bytes(block.site).held += part;
            rest -= part;
        });
        books.sites.bytes(mapping.anon_site).held += rest;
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
    }
}
