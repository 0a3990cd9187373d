//! The live heap blocks of an address space. They never overlap.
//!
//! Nearly all are small. Those are listed under the page in which they start, at eight bytes each, so that finding one
//! takes a hash lookup and a search in one short array.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::pages::{CHUNK_PAGES, chunk_bytes, chunks_in};
use crate::arch::page_size;
use crate::event::{Address, Span};
use crate::model::sites::SiteId;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(Rust, packed(4))]
pub struct Block {
    pub size: u64,
    pub site: SiteId,
}

impl Block {
    pub fn span(self, address: Address) -> Span {
        address..address.saturating_add(self.size)
    }

    /// Whether the block at `address` reaches `start`, or lies beyond it. An empty block takes up its address.
    fn reaches(self, address: Address, start: Address) -> bool {
        address >= start || self.span(address).end > start
    }
}

/// A block of at most one page.
#[derive(Clone, Copy)]
struct Small {
    offset: u16,
    size: u16,
    site: SiteId,
}

impl Small {
    fn block(self) -> Block {
        Block { size: self.size.into(), site: self.site }
    }

    /// With its address, given that of its page.
    fn at(self, base: Address) -> (Address, Block) {
        (base + u64::from(self.offset), self.block())
    }
}

struct Chunk {
    /// A bit for each page that has blocks.
    used: u64,
    /// Each in address order.
    pages: [Vec<Small>; CHUNK_PAGES as usize],
}

#[derive(Default)]
pub struct Blocks {
    small: FxHashMap<u64, Box<Chunk>>,
    large: BTreeMap<Address, Block>,
    /// A stretch that no large block reaches into. Small blocks mostly come next to each other.
    clear_of_large: Span,
}

/// The chunk, the page in it, and the offset in that.
fn place(address: Address) -> (u64, usize, u16) {
    (address / chunk_bytes(), (address / page_size() % CHUNK_PAGES) as usize, (address % page_size()) as u16)
}

impl Blocks {
    pub fn get(&self, address: Address) -> Option<Block> {
        let (index, page, offset) = place(address);
        let small = self.small.get(&index).and_then(|chunk| {
            let list = &chunk.pages[page];
            Some(list[list.binary_search_by_key(&offset, |small| small.offset).ok()?].block())
        });
        small.or_else(|| self.large.get(&address).copied())
    }

    /// Adds the block, unless another is in its way. Then it returns that one's address.
    #[inline]
    pub fn insert(&mut self, address: Address, block: Block) -> Result<(), Address> {
        let span = address..block.span(address).end.max(address.saturating_add(1));
        if block.size > page_size().min(u16::MAX.into()) {
            self.overlapping(&span).next().map_or(Ok(()), |(start, _)| Err(start))?;
            self.clear_of_large = 0..0;
            self.large.insert(address, block);
            return Ok(());
        }
        self.check_clear_of_large(&span)?;
        let (index, page, offset) = place(address);
        let list = self.small.get(&index).map_or(&[][..], |chunk| &chunk.pages[page]);
        let at = list.partition_point(|small| small.offset < offset);
        let base = address - u64::from(offset);
        let before = match at {
            0 => base.checked_sub(page_size()).and_then(|base| Some(self.in_page(base).last()?.at(base))),
            _ => Some(list[at - 1].at(base)),
        };
        let after = match list.get(at) {
            None if span.end - base > page_size() => {
                self.in_page(base + page_size()).first().map(|small| small.at(base + page_size()))
            }
            next => next.map(|small| small.at(base)),
        };
        let is_in_way = |&(start, other): &(Address, Block)| start < span.end && other.reaches(start, address);
        before.filter(is_in_way).or(after.filter(is_in_way)).map_or(Ok(()), |(start, _)| Err(start))?;
        let chunk =
            self.small.entry(index).or_insert_with(|| Box::new(Chunk { used: 0, pages: [const { Vec::new() }; _] }));
        chunk.used |= 1 << page;
        chunk.pages[page].insert(at, Small { offset, size: block.size as u16, site: block.site });
        Ok(())
    }

    #[inline]
    fn check_clear_of_large(&mut self, span: &Span) -> Result<(), Address> {
        if span.start < self.clear_of_large.start || span.end > self.clear_of_large.end {
            let below = self.large.range(..span.end).next_back().map(|(&start, block)| block.span(start));
            let Span { start, end } = below.unwrap_or_default();
            if end > span.start {
                return Err(start);
            }
            self.clear_of_large = end..self.large.range(span.end..).next().map_or(Address::MAX, |(&start, _)| start);
        }
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, address: Address) -> Option<Block> {
        let (index, page, offset) = place(address);
        let found = self.small.get_mut(&index).and_then(|chunk| {
            Some((chunk.pages[page].binary_search_by_key(&offset, |small| small.offset).ok()?, chunk))
        });
        let Some((at, chunk)) = found else { return self.large.remove(&address) };
        let block = chunk.pages[page].remove(at).block();
        if chunk.pages[page].is_empty() {
            chunk.used &= !(1 << page);
            // A few chunks stay, or a lone block that comes and goes would make one each time.
            if chunk.used == 0 && self.small.len() > 16 {
                self.small.remove(&index);
            }
        }
        Some(block)
    }

    fn in_page(&self, address: Address) -> &[Small] {
        let (index, page, _) = place(address);
        self.small.get(&index).map_or(&[], |chunk| &chunk.pages[page])
    }

    /// Shows `each` the blocks that reach into the page at `base`.
    #[inline]
    pub fn in_page_at(&mut self, base: Address, mut each: impl FnMut(Address, Block)) {
        let span = base..base + page_size();
        if self.check_clear_of_large(&span).is_err() {
            let large = self.large.range(..span.end).rev().map(|(&address, &block)| (address, block));
            large.take_while(|&(address, block)| block.reaches(address, base)).for_each(|(at, block)| each(at, block));
        }
        if self.small.is_empty() {
            return;
        }
        let before = base.checked_sub(page_size()).and_then(|base| Some(self.in_page(base).last()?.at(base)));
        let inside = self.in_page(base).iter().map(|small| small.at(base));
        let before = before.filter(|&(address, block)| block.reaches(address, base));
        before.into_iter().chain(inside).for_each(|(address, block)| each(address, block));
    }

    /// The first block that starts in `span`.
    pub fn first_in(&self, span: &Span) -> Option<Block> {
        let large = self.large.range(span.clone()).next().map(|(&address, &block)| (address, block));
        let below = span.start..large.map_or(span.end, |(address, _)| address);
        let in_chunk = |index: u64| self.small.get(&index)?.blocks(index, u64::MAX).find(|(at, _)| below.contains(at));
        let small = (below.start / chunk_bytes()..below.end.div_ceil(chunk_bytes())).find_map(in_chunk);
        small.or(large).map(|(_, block)| block)
    }

    /// The blocks that reach into `span`, which is not empty, in no order.
    pub fn overlapping(&self, span: &Span) -> impl Iterator<Item = (Address, Block)> {
        let Span { start, end } = *span;
        let large = self.large.range(..end).rev().map(|(&address, &block)| (address, block));
        let near = start.saturating_sub(page_size())..end;
        let chunks =
            chunks_in(&self.small, &near).filter_map(|(index, pages)| Some((index, self.small.get(&index)?, pages)));
        let small = chunks.flat_map(|(index, chunk, pages)| chunk.blocks(index, pages));
        let small = small.filter(move |&(address, block)| address < end && block.reaches(address, start));
        large.take_while(move |&(address, block)| block.reaches(address, start)).chain(small)
    }

    /// Empties it, and shows each block to `each`.
    pub fn take_all(self, mut each: impl FnMut(Address, Block)) {
        let small = self.small.iter().flat_map(|(&index, chunk)| chunk.blocks(index, u64::MAX));
        small.chain(self.large).for_each(|(address, block)| each(address, block));
    }
}

impl Chunk {
    /// Those that start in the pages whose bits are set.
    fn blocks(&self, index: u64, pages: u64) -> impl Iterator<Item = (Address, Block)> {
        let bits = std::iter::successors(Some(pages & self.used), |bits| Some(bits & bits.wrapping_sub(1)));
        bits.take_while(|&bits| bits != 0).flat_map(move |bits| {
            let page = bits.trailing_zeros() as usize;
            let base = index * chunk_bytes() + page as u64 * page_size();
            self.pages[page].iter().map(move |small| small.at(base))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

        /// Around the border of two chunks, with sizes on either side of a page.
        #[test]
        fn it_agrees_with_a_plain_list(steps in prop::collection::vec((0..40u64, 0..12u64, any::<bool>()), 1..80)) {
            let (mut blocks, mut plain) = (Blocks::default(), BTreeMap::<Address, Block>::new());
            for (slot, units, adds) in steps {
                let (address, block) = (chunk_bytes() - 3 * page_size() + slot * 512, Block { size: units * 512, site: SiteId(0) });
                let span = address..address + block.size.max(1);
                let meets = |&(start, other): &(Address, Block)| start < span.end && start + other.size.max(1) > address;
                let expected: BTreeMap<_, _> = plain.clone().into_iter().filter(meets).collect();
                prop_assert_eq!(&blocks.overlapping(&span).collect::<BTreeMap<_, _>>(), &expected);
                let (base, mut in_page) = (address - address % page_size(), BTreeMap::new());
                blocks.in_page_at(base, |address, block| assert!(in_page.insert(address, block).is_none()));
                prop_assert_eq!(in_page, blocks.overlapping(&(base..base + page_size())).collect());
                prop_assert_eq!(blocks.get(address), plain.get(&address).copied());
                if !adds {
                    prop_assert_eq!(blocks.remove(address), plain.remove(&address));
                } else if let Err(in_way) = blocks.insert(address, block) {
                    prop_assert!(expected.contains_key(&in_way));
                } else {
                    prop_assert!(expected.is_empty());
                    plain.insert(address, block);
                }
            }
            blocks.take_all(|address, block| assert_eq!(plain.remove(&address), Some(block)));
            prop_assert!(plain.is_empty());
        }
    }
}
