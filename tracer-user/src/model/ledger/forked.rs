//! The anonymous pages that have been through a fork.
//!
//! Such a page is booked by the space that made it, for as long as that space has it unchanged. Otherwise it has a
//! [`Blame`] here, and leaves the books with its last holder.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::arch::page_size;
use crate::model::sites::{SiteId, Sites};

/// A physical page.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PageId(NonZeroU32);

/// Whose one page is.
pub struct Blame {
    pub toucher: SiteId,
    /// It has the bytes that `others` leave.
    pub holder: SiteId,
    pub others: Box<[(SiteId, u32)]>,
}

impl Blame {
    pub fn book(&self, sites: &mut Sites, sign: i64) {
        let mut rest = page_size() as i64;
        for &(site, bytes) in &self.others {
            sites.add_footprint(site, sign * i64::from(bytes), 0);
            rest -= i64::from(bytes);
        }
        sites.add_footprint(self.holder, sign * rest, 0);
        sites.add_footprint(self.toucher, 0, sign * page_size() as i64);
    }
}

/// A page that has been copied. Unlike its id, this never comes to mean another page.
#[derive(Clone, Copy)]
pub struct Original {
    page: PageId,
    serial: u32,
}

#[derive(Default)]
pub struct Ledger {
    /// By id less one: how many chunks of [`super::Holdings`] have the page.
    holders: Vec<u32>,
    unused: Vec<PageId>,
    /// Each with a serial number.
    blames: FxHashMap<PageId, (Blame, u32)>,
    serial: u32,
}

impl Ledger {
    /// Of the pages that have a blame.
    pub fn bytes(&self) -> u64 {
        self.blames.len() as u64 * page_size()
    }

    fn holders(&mut self, page: PageId) -> &mut u32 {
        &mut self.holders[page.0.get() as usize - 1]
    }

    /// A page with one holder.
    pub fn add(&mut self) -> PageId {
        let page = self.unused.pop().unwrap_or_else(|| {
            self.holders.push(0);
            PageId(NonZeroU32::new(self.holders.len() as u32).expect("no machine has 2^32 pages in forks"))
        });
        self.hold(page);
        page
    }

    pub(super) fn hold(&mut self, page: PageId) {
        *self.holders(page) += 1;
    }

    pub(super) fn release(&mut self, sites: &mut Sites, page: PageId) {
        *self.holders(page) -= 1;
        if *self.holders(page) == 0 {
            self.clear_blame(sites, page);
            self.unused.push(page);
        }
    }

    pub(super) fn has_other_holders(&self, page: PageId) -> bool {
        self.holders[page.0.get() as usize - 1] > 1
    }

    pub fn set_blame(&mut self, sites: &mut Sites, page: PageId, blame: Blame) {
        self.clear_blame(sites, page);
        blame.book(sites, 1);
        self.serial = self.serial.wrapping_add(1);
        self.blames.insert(page, (blame, self.serial));
    }

    pub fn clear_blame(&mut self, sites: &mut Sites, page: PageId) {
        if let Some((blame, _)) = self.blames.remove(&page) {
            blame.book(sites, -1);
        }
    }

    /// `None` for a page without a blame.
    pub fn original(&self, page: PageId) -> Option<Original> {
        self.blames.get(&page).map(|&(_, serial)| Original { page, serial })
    }

    pub fn exists(&self, original: Original) -> bool {
        self.blames.get(&original.page).is_some_and(|&(_, serial)| serial == original.serial)
    }
}
