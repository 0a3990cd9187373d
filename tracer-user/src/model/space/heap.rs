//! The heap: live blocks, their totals, and the resident bytes that they hold.

use super::births::Birth;
use super::blocks::Block;
use super::{EVERYWHERE, Mapping, Space, overlap};
use crate::event::{Address, HeapEvent, StackId, ThreadKey};
use crate::model::books::Books;
use crate::model::sites::{Content, SiteId};
use crate::model::window::Gauge;
use crate::profile::Blame;

/// An open `realloc`. Its block counts as allocated until the call returns.
pub(super) struct Resize {
    thread: ThreadKey,
    /// `None` once the allocator has given the address to another block.
    address: Option<Address>,
    block: Block,
    born_ns: Option<u64>,
}

impl Space {
    /// `placed` is called after an allocation, once the new block has its pages and before a block that it replaces
    /// gives up its own: the moment that a peak inside the call belongs to.
    #[inline]
    pub fn heap_call(
        &mut self,
        books: &mut Books,
        thread: ThreadKey,
        event: HeapEvent,
        placed: impl FnOnce(&mut Books),
    ) {
        match event {
            HeapEvent::Alloc { address, size, stack, resized } => {
                self.latest_blocks.insert(thread, Some(address));
                self.allocate(books, thread, address, size, stack);
                placed(books);
                // A buffer that grows is one block all along, in the evidence of a leak.
                let old =
                    self.resizes.iter().find(|it| resized && it.thread == thread).map(|it| (it.block.site, it.born_ns));
                self.end_resize(books, thread, resized);
                if let Some((site, born_ns)) = old {
                    self.count_frees(books, site, -1);
                    self.births.backdate(address, born_ns);
                }
            }
            HeapEvent::Free { address } => self.free(books, thread, address),
            HeapEvent::ReallocBegin { address } => {
                self.end_resize(books, thread, false);
                let claimed = self.resizes.iter().any(|resize| resize.address == Some(address));
                let block = self.blocks.get(address).filter(|_| !claimed);
                let born_ns = self.births.time_of(address);
                self.resizes.extend(block.map(|block| Resize { thread, address: Some(address), block, born_ns }));
            }
            HeapEvent::ReallocEnd { freed } => {
                let address =
                    self.resizes.iter().find(|resize| resize.thread == thread).and_then(|resize| resize.address);
                self.end_resize(books, thread, false);
                match address {
                    Some(address) if freed => self.free(books, thread, address),
                    None if freed => drop(self.latest_blocks.remove(&thread)),
                    _ => {}
                }
            }
        }
    }

    pub fn end_thread(&mut self, books: &mut Books, thread: ThreadKey) {
        self.end_resize(books, thread, false);
        self.latest_blocks.remove(&thread);
    }

    /// Of a sample of its live blocks.
    pub fn births(&self) -> impl Iterator<Item = &Birth> {
        self.births.iter()
    }

    /// The program is over, and what is still allocated is unfreed.
    pub(super) fn end_heap(&mut self, books: &mut Books) {
        self.clear_heap(books, true);
    }

    /// Any block may have been freed unseen. Without them, the heap's figures stay lower bounds.
    pub fn forget_heap(&mut self, books: &mut Books) {
        self.lend_shared(books, &EVERYWHERE);
        self.clear_heap(books, false);
    }

    fn clear_heap(&mut self, books: &mut Books, unfreed: bool) {
        while let Some(resize) = self.resizes.last() {
            self.end_resize(books, resize.thread, false);
        }
        self.latest_blocks.clear();
        self.births = Default::default();
        std::mem::take(&mut self.blocks).take_all(|address, block| {
            self.book_residency(books, address, block, -1);
            self.book_size(books, block, -1);
            if unfreed {
                self.heap_counts.unfreed += block.size;
                books.sites.counts(block.site).unfreed += block.size;
            }
        });
    }

    #[inline]
    fn allocate(&mut self, books: &mut Books, thread: ThreadKey, address: Address, size: u64, stack: Option<StackId>) {
        let block = Block { size, site: books.sites.id(self.owner, stack.into(), Content::Anon) };
        self.lend_shared(books, &block.span(address));
        if self.is_found && size > 0 {
            self.meet_allocator(books, &block.span(address));
        }
        // What is in the way has been moved by an open `realloc`, or was freed unseen.
        while let Err(in_way) = self.blocks.insert(address, block) {
            self.remove_block(books, in_way);
        }
        self.book_residency(books, address, block, 1);
        self.book_size(books, block, 1);
        if self.is_found {
            self.pages.cover(&block.span(address));
        }
        self.births.add(address, block, thread, books.now_ns);
        books.count_size(size);
        for counts in [&mut self.heap_counts, books.sites.counts(block.site)] {
            counts.allocations += 1;
            counts.allocated = counts.allocated.saturating_add(size);
        }
    }

    #[inline]
    fn free(&mut self, books: &mut Books, thread: ThreadKey, address: Address) {
        let latest = self.latest_blocks.get_mut(&thread).and_then(Option::take);
        if let Some(block) = self.remove_block(books, address).filter(|_| latest == Some(address)) {
            self.heap_counts.temporary += 1;
            books.sites.counts(block.site).temporary += 1;
        }
    }

    #[inline]
    fn remove_block(&mut self, books: &mut Books, address: Address) -> Option<Block> {
        if self.has_relatives() {
            self.lend_shared(books, &self.blocks.get(address)?.span(address));
        }
        let block = self.blocks.remove(address)?;
        self.book_residency(books, address, block, -1);
        self.births.remove(address, block);
        self.count_frees(books, block.site, 1);
        match self.resizes.iter_mut().find(|resize| resize.address == Some(address)) {
            Some(resize) => resize.address = None,
            None => self.book_size(books, block, -1),
        }
        Some(block)
    }

    #[inline]
    fn count_frees(&mut self, books: &mut Books, site: SiteId, frees: i64) {
        books.sites.turnover(site).frees += frees;
        self.climbs.iter_mut().for_each(|climbs| climbs.count_frees(site, frees));
    }

    #[inline]
    fn end_resize(&mut self, books: &mut Books, thread: ThreadKey, replaced: bool) {
        let Some(index) = self.resizes.iter().position(|resize| resize.thread == thread) else { return };
        let resize = self.resizes.swap_remove(index);
        match resize.address {
            Some(address) if replaced => drop(self.remove_block(books, address)),
            Some(_) => {}
            None => self.book_size(books, resize.block, -1),
        }
    }

    #[inline]
    fn book_size(&mut self, books: &mut Books, block: Block, sign: i64) {
        self.usage.add(Gauge::Heap, sign * block.size as i64);
        books.sites.bytes(block.site).heap += sign * block.size as i64;
        books.sites.turnover(block.site).live += sign;
        self.climb(books, block.site, Blame::Allocation, sign * block.size as i64);
    }

    /// Moves a block's resident bytes from its mappings to its site (`sign` 1), or back.
    #[inline]
    fn book_residency(&mut self, books: &mut Books, address: Address, block: Block, sign: i64) {
        let span = block.span(address);
        if self.has_loans() {
            self.book_lent_part(books, address, block, sign);
        }
        let holders = |mapping: &Mapping| [mapping.anon_site, mapping.found_site];
        if self.latest_holder.as_ref().is_none_or(|(whole, _)| !whole.contains(&address)) {
            self.latest_holder =
                self.mappings.get_key_value(&address).map(|(whole, mapping)| (whole.clone(), holders(mapping)));
        }
        let mut transfer = |[holder, of_found]: [SiteId; 2], part| {
            let bytes = sign * self.pages.anon_bytes(&part) as i64;
            books.sites.bytes(holder).held -= bytes;
            books.sites.bytes(block.site).held += bytes;
            if of_found != holder {
                let bytes = sign * self.pages.found_bytes(&part) as i64;
                books.sites.bytes(holder).held += bytes;
                books.sites.bytes(of_found).held -= bytes;
            }
        };
        match self.latest_holder {
            Some((ref whole, holders)) if whole.end >= span.end => transfer(holders, span),
            _ if span.is_empty() => {}
            _ => self.mappings.overlapping(&span).for_each(|(whole, it)| transfer(holders(it), overlap(whole, &span))),
        }
    }
}
