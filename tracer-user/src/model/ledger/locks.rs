//! The file pages that any address space has locked. Each is booked to the first call that locked it.

use rustc_hash::FxHashMap;

use super::objects::Key;
use crate::arch::page_size;
use crate::model::sites::{SiteId, Sites};

const CHUNK_PAGES: usize = 64;

struct Chunk {
    locks: u32,
    /// For each page, its number of locks and its site.
    pages: [(u32, SiteId); CHUNK_PAGES],
}

#[derive(Default)]
pub struct Locks {
    chunks: FxHashMap<(Key, u64), Box<Chunk>>,
    pub bytes: u64,
}

impl Locks {
    /// Adds a lock on the page at `offset` (`sign` 1), or takes one away (`sign` -1).
    pub fn change(&mut self, sites: &mut Sites, file: Key, offset: u64, site: SiteId, sign: i64) {
        let key = (file, offset / page_size() / CHUNK_PAGES as u64);
        let chunk = self.chunks.entry(key).or_insert_with(|| Box::new(Chunk { locks: 0, pages: [(0, site); _] }));
        let (locks, first) = &mut chunk.pages[(offset / page_size()) as usize % CHUNK_PAGES];
        let was_free = *locks == 0;
        *locks = locks.strict_add_signed(sign as i32);
        if was_free {
            *first = site;
        }
        if was_free || *locks == 0 {
            let bytes = sign * page_size() as i64;
            sites.add_footprint(*first, bytes, bytes);
            self.bytes = self.bytes.strict_add_signed(bytes);
        }
        chunk.locks = chunk.locks.strict_add_signed(sign as i32);
        if chunk.locks == 0 {
            self.chunks.remove(&key);
        }
    }
}
