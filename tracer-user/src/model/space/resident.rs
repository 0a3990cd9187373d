//! The kernel's counters, and which pages their changes stand for.

use super::pages::Page;
use super::{Mapping, Space, overlap};
use crate::arch::{huge_page_size, page_size};
use crate::event::{Address, Backing, Cause, Counter, Purpose, Span};
use crate::model::books::Books;
use crate::model::sites::{Content, Origin};
use crate::model::window::Gauge;

/// A fault on a file maps its cached neighbours in an aligned window of this size.
const FAULT_AROUND_BYTES: u64 = 64 << 10;
const MAX_STACK_STEP: u64 = 1 << 30;

fn aligned_block(address: Address, pages: u64) -> Span {
    let start = address - address % (pages * page_size());
    start..start + pages * page_size()
}

impl Space {
    pub fn set_level(&mut self, books: &mut Books, counter: Counter, bytes: u64, cause: Cause) {
        let rise = bytes as i64 - std::mem::replace(&mut self.usage[counter.into()], bytes) as i64;
        match (counter, cause) {
            (Counter::Swap, _) => {}
            (Counter::Hugetlb, Cause::Fault { address, .. }) => {
                self.usage[Gauge::Hugetlb] +=
                    self.mappings.get(&address).and_then(|mapping| mapping.huge_page).unwrap_or(0);
            }
            (Counter::Hugetlb, _) => {}
            (_, Cause::Start) => self.remainders[usize::from(counter == Counter::Anon)].carried_limit += bytes as i64,
            (Counter::Anon, Cause::Fault { address, stack, .. }) => {
                self.touch_anon(books, address - address % page_size(), rise / page_size() as i64, stack.into());
            }
            (_, Cause::Faults { address, pages, stack, .. }) => {
                self.touch_each(books, address..address + u64::from(pages) * page_size(), stack.into());
            }
            (_, Cause::Fault { address, stack, .. }) => {
                self.touch_backed(books, address - address % page_size(), rise / page_size() as i64, stack.into());
            }
            (_, Cause::Outside | Cause::Other) => {}
        }
        self.settle(books);
    }

    pub fn forget_levels(&mut self, books: &mut Books) {
        for gauge in [Gauge::Anon, Gauge::File, Gauge::Shmem, Gauge::Swap, Gauge::Hugetlb, Gauge::PageTables] {
            self.usage[gauge] = 0;
        }
        self.settle(books);
    }

    /// Threads that fault at once see each other's pages in the counter, so `rise` is only a hint at a huge page.
    fn touch_anon(&mut self, books: &mut Books, address: Address, rise: i64, toucher: Origin) {
        let Some((span, mapping)) = self.mapping_for_fault(books, address) else { return };
        let page = self.touched_page(books, &mapping, true, toucher);
        let waiting = std::mem::take(&mut self.remainders[1].unplaced_pages);
        let huge_pages = (huge_page_size() / page_size()) as i64;
        let pages = (waiting + rise).min(huge_pages);
        if pages >= 4 {
            let block = aligned_block(address, 1 << (pages + pages / 16).ilog2());
            if overlap(&block, &span) == block && self.pages.anon_bytes(&block) == 0 {
                for address in block.step_by(page_size() as usize) {
                    self.insert_page(books, &mapping, address, page);
                }
                return;
            }
            if pages > huge_pages / 2 {
                self.remainders[1].unplaced_pages = pages;
            }
        }
        self.insert_page(books, &mapping, address, page);
    }

    fn touch_each(&mut self, books: &mut Books, mut span: Span, toucher: Origin) {
        while !span.is_empty() {
            let Some((whole, mapping)) = self.mapping_for_fault(books, span.start) else { return };
            let page = self.touched_page(books, &mapping, true, toucher);
            for address in (span.start..span.end.min(whole.end)).step_by(page_size() as usize) {
                self.insert_page(books, &mapping, address, page);
            }
            span.start = whole.end;
        }
    }

    fn touch_backed(&mut self, books: &mut Books, address: Address, rise: i64, toucher: Origin) {
        if rise < 0 {
            return;
        }
        let due = (self.remainders[0].unplaced_pages + rise) as u64;
        let (mut left, around) = (due, FAULT_AROUND_BYTES / page_size());
        // The fault's own page, then its window, then the wider one that a large folio or a mapping's edge gives.
        let window = due.next_power_of_two().max(around);
        let wide = address.saturating_sub(window * page_size())..address + window * page_size();
        if let Some((span, _)) = self.mappings.get_key_value(&address) {
            let spans = [address..address + page_size(), aligned_block(address, window), address..wide.end, wide];
            for part in spans.map(|part| overlap(&part, span)) {
                left -= self.fill(books, &part, false, left, toucher);
            }
        }
        self.remainders[0].unplaced_pages = left.min(around) as i64;
    }

    /// The mapping at `address`, after extending the main stack to it if that is what the kernel has done.
    fn mapping_for_fault(&mut self, books: &mut Books, address: Address) -> Option<(Span, Mapping)> {
        let (span, &mapping) = match self.mappings.get_key_value(&address) {
            Some(found) => found,
            None => self.mappings.overlapping(address..address.saturating_add(MAX_STACK_STEP)).next()?,
        };
        let span = span.clone();
        if address < span.start {
            if mapping.purpose != Purpose::MainStack {
                return None;
            }
            self.insert_mapping(books, address..span.start, mapping);
        }
        Some((span, mapping))
    }

    /// Makes up to `most` absent pages of `span` resident, lowest first, and returns how many.
    pub(super) fn fill(&mut self, books: &mut Books, span: &Span, anon: bool, most: u64, toucher: Origin) -> u64 {
        if most == 0 {
            return 0;
        }
        let mut placed = 0;
        for (part, mapping) in self.parts(span) {
            let impossible = if anon { Backing::SharedAnonymous } else { Backing::Private };
            if !mapping.accessible || mapping.backing == impossible {
                continue;
            }
            let page = self.touched_page(books, &mapping, anon, toucher);
            for address in part.step_by(page_size() as usize) {
                if placed == most {
                    return placed;
                }
                if self.pages.get(address).is_none() && self.holdings.get(&books.ledger, address).is_none() {
                    self.insert_page(books, &mapping, address, page);
                    placed += 1;
                }
            }
        }
        placed
    }

    fn touched_page(&self, books: &mut Books, mapping: &Mapping, anon: bool, toucher: Origin) -> Page {
        let content = if anon { Content::Anon } else { books.sites.key(mapping.site).content };
        Page { anon, toucher: books.sites.id(self.owner, toucher, content), is_found: false }
    }

    /// A page that is resident already keeps its first toucher, unless a write has made it anonymous.
    pub(super) fn insert_page(&mut self, books: &mut Books, mapping: &Mapping, address: Address, page: Page) {
        match self.pages.get(address) {
            // A snapshot can be newer than the mapping, and private memory has no other pages than anonymous ones.
            _ if !page.anon && mapping.backing == Backing::Private => return,
            Some(old) if old.anon == page.anon => return,
            Some(old) => {
                self.give_up(books, &(address..address + page_size()));
                self.book_page(books, mapping, address, old, -1);
            }
            // An inherited page has gone unseen.
            None if self.holdings.get(&books.ledger, address).is_some() => {
                self.give_up(books, &(address..address + page_size()))
            }
            None => {}
        }
        self.pages.insert(address, page);
        self.book_page(books, mapping, address, page, 1);
    }

    pub(super) fn remove_pages(
        &mut self,
        books: &mut Books,
        span: &Span,
        mapping: &Mapping,
        mut each: impl FnMut(Address, Page),
    ) {
        let mut pages = std::mem::take(&mut self.pages);
        pages.remove(span, |address, page| {
            self.book_page(books, mapping, address, page, -1);
            each(address, page);
        });
        self.pages = pages;
    }
}
