//! The pages that a space shares with its relatives, and the copies that writes make of them.
//!
//! A space books its own anonymous pages, shared or not. Before a shared one changes its holder or leaves the space, it is
//! *lent*: the ledger takes over its booking as it stands. Once nobody else has it, it comes back.

use std::rc::Rc;

use super::blocks::Block;
use super::{EVERYWHERE, Space, length, overlap};
use crate::arch::page_size;
use crate::event::{Address, Span};
use crate::model::books::Books;
use crate::model::ledger::{Blame, Original, PageId};
use crate::model::sites::{Content, Origin};

const MANY_BYTES: u64 = 16 << 20;
/// While relatives live, the end of one pays for looking at this many loans.
const LOANS_PER_END: usize = 4096;

/// A page of the ledger's on its way to another address.
pub(super) struct Lifted {
    pub address: Address,
    page: PageId,
    loan: Option<Loan>,
}

#[derive(Clone, Copy)]
pub(super) struct Loan {
    /// The space has replaced its page by a copy of this one.
    copied: Option<Original>,
}

impl Space {
    #[inline]
    pub(super) fn has_relatives(&self) -> bool {
        Rc::strong_count(&self.family) > 1
    }

    pub fn has_loans(&self) -> bool {
        !self.loans.is_empty()
    }

    /// Enters the pages that have come since the last fork in the ledger.
    pub(super) fn enter_new_pages(&mut self, Books { ledger, sites, .. }: &mut Books) {
        for address in self.pages.take_new() {
            if self.holdings.get(ledger, address).is_none() {
                let page = ledger.add();
                self.holdings.set(ledger, sites, address, page);
            }
        }
    }

    /// Returns whether the write has made a copy.
    pub fn write_fault(&mut self, books: &mut Books, address: Address, writer: Origin) -> bool {
        let address = address - address % page_size();
        let Some((shared, true)) = self.holdings.get(&books.ledger, address) else { return false };
        self.lend(books, address);
        let site = books.sites.id(self.owner, writer, Content::Copy);
        let Books { ledger, sites, .. } = books;
        self.loans.entry(address).and_modify(|loan| loan.copied = ledger.original(shared));
        let copy = ledger.add();
        ledger.set_blame(sites, copy, Blame { toucher: site, holder: site, others: Box::default() });
        self.holdings.set(ledger, sites, address, copy);
        self.settle(books);
        true
    }

    /// The kernel makes the pages in `span` writable, with no fault.
    pub(super) fn copy_shared(&mut self, books: &mut Books, span: &Span, writer: Origin) {
        if self.has_relatives() {
            self.holdings.list(span).into_iter().for_each(|(address, _)| _ = self.write_fault(books, address, writer));
        }
    }

    /// To be called before the blocks or the mappings in `span` change.
    #[inline]
    pub(super) fn lend_shared(&mut self, books: &mut Books, span: &Span) {
        if !self.has_relatives() || !self.holdings.is_near(span) {
            return;
        }
        // A fork has many pages in the ledger and few of its own, and a space that has grown since has the opposite.
        if self.pages.anon_bytes(span) > MANY_BYTES {
            self.holdings.list(span).into_iter().for_each(|(address, _)| self.lend(books, address));
        } else {
            self.pages.anon_in(span).for_each(|address| self.lend(books, address));
        }
    }

    fn lend(&mut self, books: &mut Books, address: Address) {
        if let Some((page, true)) = self.holdings.get(&books.ledger, address)
            && !self.loans.contains_key(&address)
            && let Some(blame) = self.blame_of(address)
        {
            blame.book(&mut books.sites, -1);
            books.ledger.set_blame(&mut books.sites, page, blame);
            self.loans.insert(address, Loan { copied: None });
        }
    }

    /// As this space books it. `None` unless it is one of the space's own anonymous pages.
    pub(super) fn blame_of(&mut self, address: Address) -> Option<Blame> {
        let (page, mapping) = self.pages.get(address).filter(|page| page.anon).zip(self.mappings.get(&address))?;
        let (span, mut parts) = (address..address + page_size(), Vec::<(_, u32)>::new());
        self.blocks.in_page_at(address, |start, block| {
            let (site, bytes) = (block.site, length(&overlap(&block.span(start), &span)) as u32);
            match parts.iter_mut().find(|(other, _)| *other == site) {
                Some((_, sum)) => *sum += bytes,
                None => parts.push((site, bytes)),
            }
        });
        let is_full = parts.iter().map(|&(_, bytes)| u64::from(bytes)).sum::<u64>() == page_size();
        let holder = parts.pop_if(|_| is_full).map_or(mapping.holder(page), |(site, _)| site);
        Some(Blame { toucher: page.toucher, holder, others: parts.into() })
    }

    fn end_loan(&mut self, books: &mut Books, address: Address) -> Option<Loan> {
        let loan = self.loans.remove(&address)?;
        self.blame_of(address).iter().for_each(|blame| blame.book(&mut books.sites, 1));
        Some(loan)
    }

    fn loans_in(&self, span: &Span) -> Vec<Address> {
        if span.is_empty() { Vec::new() } else { self.loans.range(span.clone()).map(|(&address, _)| address).collect() }
    }

    /// Another space has ended. This takes back the pages that nobody else has any more, and a copy takes the
    /// place of an original that is gone.
    pub fn take_back_loans(&mut self, books: &mut Books) {
        self.ends_seen += 1;
        if self.has_relatives() && self.ends_seen * LOANS_PER_END < self.loans.len() {
            return;
        }
        self.ends_seen = 0;
        let is_due = |(&address, loan): (&Address, &Loan)| {
            let (page, is_shared) = self.holdings.get(&books.ledger, address)?;
            let is_duplicate = loan.copied.is_some_and(|original| books.ledger.exists(original));
            (!is_shared && !is_duplicate).then_some((address, page))
        };
        for (address, page) in Vec::from_iter(self.loans.iter().filter_map(is_due)) {
            books.ledger.clear_blame(&mut books.sites, page);
            self.end_loan(books, address);
        }
        self.settle(books);
    }

    /// A block comes (`sign` 1) or goes. Its bytes in pages that are lent are no part of the footprint.
    #[cold]
    pub(super) fn book_lent_part(&mut self, books: &mut Books, address: Address, block: Block, sign: i64) {
        let span = block.span(address);
        for (&base, _) in self.loans.range(address - address % page_size()..span.end) {
            let Some((mapping, page)) = self.mappings.get(&base).zip(self.pages.get(base)) else { continue };
            let bytes = sign * length(&overlap(&span, &(base..base + page_size())));
            books.sites.add_footprint(mapping.holder(page), bytes, 0);
            books.sites.add_footprint(block.site, -bytes, 0);
        }
    }

    /// To be called before the pages in `span` go.
    pub(super) fn give_up(&mut self, books: &mut Books, span: &Span) {
        self.lend_shared(books, span);
        self.loans_in(span).into_iter().for_each(|address| _ = self.end_loan(books, address));
        self.holdings.remove(&mut books.ledger, &mut books.sites, span);
    }

    /// The last process has left, and the kernel is about to take the pages. Relatives need not copy them any more.
    pub(super) fn leave_family(&mut self, books: &mut Books) {
        self.lend_shared(books, &EVERYWHERE);
        self.holdings.remove(&mut books.ledger, &mut books.sites, &EVERYWHERE);
        self.family = Rc::default();
    }

    /// To be called before the pages in `span` move.
    pub(super) fn lift(&mut self, books: &mut Books, span: &Span) -> Vec<Lifted> {
        self.lend_shared(books, span);
        let pages = self.holdings.take(&mut books.ledger, &mut books.sites, span).into_iter();
        let lifted =
            pages.map(|(address, page)| Lifted { address, page, loan: self.end_loan(books, address) }).collect();
        self.give_up(books, span);
        lifted
    }

    /// To be called once they are in their new place.
    pub(super) fn lay(&mut self, books: &mut Books, Lifted { address, page, loan }: Lifted) {
        self.holdings.set(&mut books.ledger, &mut books.sites, address, page);
        if let Some((loan, blame)) = loan.and_then(|loan| Some((loan, self.blame_of(address)?))) {
            blame.book(&mut books.sites, -1);
            self.loans.insert(address, loan);
        }
    }
}
