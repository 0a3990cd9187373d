//! The live heap blocks of an address space, in address order. They never overlap.

use std::collections::BTreeMap;

use super::sites::SiteId;
use crate::event::{Address, Span};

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
}

#[derive(Default)]
pub struct Blocks {
    blocks: BTreeMap<Address, Block>,
}

impl Blocks {
    pub fn get(&self, address: Address) -> Option<Block> {
        self.blocks.get(&address).copied()
    }

    pub fn insert(&mut self, address: Address, block: Block) {
        self.blocks.insert(address, block);
    }

    pub fn remove(&mut self, address: Address) -> Option<Block> {
        self.blocks.remove(&address)
    }

    /// The blocks that reach into `span`, highest first. An empty block takes up its address.
    pub fn overlapping(&self, span: &Span) -> impl Iterator<Item = (Address, Block)> {
        let start = span.start;
        let below = self.blocks.range(..span.end.max(start + 1)).rev().map(|(&address, &block)| (address, block));
        below.take_while(move |&(address, block)| address >= start || block.span(address).end > start)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = (Address, Block)> + use<> {
        std::mem::take(&mut self.blocks).into_iter()
    }
}
