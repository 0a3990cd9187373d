//! What an address space from before the attach turns out to be: a fork of another, or an allocator's.

use std::rc::Rc;

use super::{Mapping, Space};
use crate::arch::page_size;
use crate::event::{Address, Backing, Span};
use crate::model::books::Books;
use crate::model::sites::earlier::Earlier;
use crate::model::sites::{Content, Label, Origin};

impl Space {
    /// In `span` it has the lender's pages from `from` on, as if it had been forked from that.
    pub fn borrow(&mut self, books: &mut Books, lender: &mut Self, span: Span, from: Address) {
        if !std::mem::replace(&mut self.is_fork, true) {
            self.remainders[1].carried_limit = 0;
            self.settle(books);
            self.remainders[1].carried.0 =
                books.sites.id(self.owner, Origin::Before(Earlier::Inherited), Content::Anon);
        }
        // Two families can meet here, and the smaller one gives way.
        if Rc::strong_count(&self.family) > Rc::strong_count(&lender.family) {
            lender.family = self.family.clone();
        } else {
            self.family = lender.family.clone();
        }
        let Books { ledger, sites, .. } = books;
        let is_own = |space: &Self, address| space.pages.get(address).is_some_and(|page| page.anon);
        for (address, from) in span.step_by(page_size() as usize).zip((from..).step_by(page_size() as usize)) {
            if is_own(lender, from) && lender.holdings.get(ledger, from).is_none() {
                let page = ledger.add();
                lender.holdings.set(ledger, sites, from, page);
            }
            if let Some((page, _)) = lender.holdings.get(ledger, from).filter(|_| !is_own(self, address)) {
                self.holdings.share(ledger, sites, address, page);
                self.remainders[1].carried_limit += page_size() as i64;
            }
        }
        self.settle(books);
    }

    /// A block is about to lie in `span`, so the mappings there are the allocator's. The pages that have come to them since
    /// the attach are slack, where no block holds them.
    pub(super) fn meet_allocator(&mut self, books: &mut Books, span: &Span) {
        let is_unknown = |(_, mapping): &(&Span, &Mapping)| {
            let is_earlier =
                || matches!(books.sites.key(mapping.anon_site).origin, Origin::Before(Earlier::Anonymous { .. }));
            mapping.existing && mapping.backing == Backing::Private && is_earlier()
        };
        let unknown = self.mappings.overlapping(span).filter(is_unknown);
        for (whole, mapping) in Vec::from_iter(unknown.map(|(whole, &mapping)| (whole.clone(), mapping))) {
            let anon_site = books.sites.id(self.owner, Origin::Label(Label::AllocatorSlack), Content::Anon);
            let (arena, later) = (Mapping { anon_site, ..mapping }, Vec::from_iter(self.pages.later_in(&whole)));
            self.book_again(books, &later, &mapping, -1);
            self.mappings.insert(whole, arena);
            self.latest_holder = None;
            self.book_again(books, &later, &arena, 1);
        }
    }

    /// A page that is lent stays so.
    fn book_again(&mut self, books: &mut Books, pages: &[Address], mapping: &Mapping, sign: i64) {
        for &address in pages {
            let page = self.pages.get(address).expect("it was just listed");
            self.book_page(books, mapping, address, page, sign);
            if self.loans.contains_key(&address) {
                self.blame_of(address).iter().for_each(|blame| blame.book(&mut books.sites, -sign));
            }
        }
    }
}
