//! When live blocks were made, and by which thread. It is kept for each large block, and for a sample of the small ones.

use rustc_hash::FxHashMap;

use super::blocks::Block;
use crate::arch::page_size;
use crate::event::{Address, ThreadKey};
use crate::model::sites::SiteId;

const ONE_IN: u8 = 32;

pub struct Birth {
    pub at_ns: u64,
    pub site: SiteId,
    pub thread: ThreadKey,
    /// How many blocks it stands for.
    pub weight: u8,
}

#[derive(Default)]
pub struct Births(FxHashMap<Address, Birth>);

/// `None` for a block that is not in the sample. The address decides, so a free needs no search.
#[inline]
fn weight(address: Address, block: Block) -> Option<u8> {
    if block.size >= page_size() {
        return Some(1);
    }
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) < u64::MAX / u64::from(ONE_IN)).then_some(ONE_IN)
}

impl Births {
    #[inline]
    pub fn add(&mut self, address: Address, block: Block, thread: ThreadKey, at_ns: u64) {
        if let Some(weight) = weight(address, block) {
            self.0.insert(address, Birth { at_ns, site: block.site, thread, weight });
        }
    }

    #[inline]
    pub fn remove(&mut self, address: Address, block: Block) {
        if weight(address, block).is_some() {
            self.0.remove(&address);
        }
    }

    pub fn time_of(&self, address: Address) -> Option<u64> {
        self.0.get(&address).map(|birth| birth.at_ns)
    }

    pub fn backdate(&mut self, address: Address, at_ns: Option<u64>) {
        self.0.entry(address).and_modify(|birth| birth.at_ns = at_ns.unwrap_or(birth.at_ns));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Birth> {
        self.0.values()
    }
}
