//! Which live blocks keep the allocator from giving its slack back.
//!
//! A page stays for any block in it. glibc gives an empty one back only from the top of its heap, so that stays for the
//! next block above it.

use rustc_hash::FxHashMap;

use super::{Space, length, overlap};
use crate::arch::page_size;
use crate::model::sites::SiteId;

const SAMPLED_PAGES: u64 = 2048;
/// That of one of glibc's heaps for threads.
const FARTHEST_BYTES: u64 = 64 << 20;

impl Space {
    /// Adds to each site's part of the `slack` in a sample of the pages.
    pub fn find_pins(&self, slack: SiteId, pins: &mut FxHashMap<SiteId, u64>) {
        let arenas = Vec::from_iter(self.mappings.iter().filter(|(_, mapping)| mapping.anon_site == slack));
        let pages = arenas.iter().map(|(span, _)| self.pages.anon_bytes(span)).sum::<u64>() / page_size();
        // An odd step does not keep meeting the same place in a pattern of blocks.
        let step = (pages / SAMPLED_PAGES) | 1;
        for base in arenas.iter().flat_map(|(span, _)| self.pages.later_in(span)).step_by(step as usize) {
            let (page, mut free, mut sites) = (base..base + page_size(), page_size(), Vec::new());
            for (address, block) in self.blocks.overlapping(&page) {
                free -= length(&overlap(&block.span(address), &page)) as u64;
                sites.push(block.site);
            }
            if sites.is_empty() {
                sites
                    .extend(self.blocks.first_in(&(base..base.saturating_add(FARTHEST_BYTES))).map(|block| block.site));
            }
            sites.iter().for_each(|&site| *pins.entry(site).or_default() += free * step / sites.len() as u64);
        }
    }
}
