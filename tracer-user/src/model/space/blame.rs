//! Passing pages on to the blocks that hold them, for a trace that goes on by first touch.

use super::pages::Page;
use super::{EVERYWHERE, Space, length, overlap};
use crate::arch::page_size;
use crate::event::{Address, Span, StackId};
use crate::model::books::Books;
use crate::model::sites::{Content, Label, Origin, SiteId};
use crate::profile::Blame;

impl Space {
    /// Each page of the heap goes to one of its blocks, by a lot that is weighted by their bytes in it.
    pub fn keep_blame(&mut self, books: &mut Books) {
        let mut parts = Vec::new();
        for address in self.pages.anon_in(&EVERYWHERE) {
            let (span, mut covered) = (address..address + page_size(), 0);
            parts.clear();
            self.blocks.in_page_at(address, |start, block| {
                covered += length(&overlap(&block.span(start), &span)) as u64;
                parts.push((covered, block.site));
            });
            let lot = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % covered.max(1);
            let holder = parts.iter().find(|&&(up_to, _)| lot < up_to).map(|&(_, site)| site);
            let is_slack = |&site: &SiteId| books.sites.key(site).origin == Origin::Label(Label::AllocatorSlack);
            let slack = || Some(self.mappings.get(&address)?.holder(self.pages.get(address)?)).filter(is_slack);
            if let Some(site) = holder.or_else(slack) {
                self.pass_on(books, address, site);
            }
        }
    }

    /// A block takes over the pages that are mostly in it.
    pub fn claim(&mut self, books: &mut Books, span: &Span, stack: StackId) {
        let nearest_page = |address: Address| address.saturating_add(page_size() / 2) / page_size() * page_size();
        let span = nearest_page(span.start)..nearest_page(span.end);
        // What a relative has too stays with its maker. The block's first write will copy it.
        self.lend_shared(books, &span);
        for address in self.pages.anon_in(&span) {
            let site = books.sites.id(self.owner, Origin::Stack(stack), Content::Anon);
            self.pass_on(books, address, site);
        }
    }

    fn pass_on(&mut self, books: &mut Books, address: Address, site: SiteId) {
        if let Some(page) = self.pages.get(address).filter(|_| !self.loans.contains_key(&address)) {
            books.sites.bytes(page.toucher).touched -= page_size() as i64;
            books.sites.bytes(site).touched += page_size() as i64;
            self.climb(books, page.toucher, Blame::Touch, -(page_size() as i64));
            self.climb(books, site, Blame::Touch, page_size() as i64);
            self.pages.insert(address, Page { toucher: site, ..page });
        }
    }
}
