//! Which sites have changed lately, and which are large. Moments and phases look at no others.

use std::ops::{Add, Sub};

use super::{Site, SiteId, Sites};
use crate::model::window::{AtPeak, Epoch};

/// A site stays among the large ones with this much, or with one part in so many of a small footprint.
const LARGE_BYTES: u64 = 32 << 10;
const LARGE_PART: u64 = 4096;

/// Bytes of the footprint, or a change of them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blamed {
    pub held: i64,
    pub touched: i64,
}

impl Blamed {
    pub fn most(self) -> i64 {
        self.held.max(self.touched)
    }
}

impl Add for Blamed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { held: self.held + other.held, touched: self.touched + other.touched }
    }
}

impl Sub for Blamed {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { held: self.held - other.held, touched: self.touched - other.touched }
    }
}

/// A site's own part in this.
#[derive(Default)]
pub(super) struct Noted {
    at_moment: AtPeak<Blamed>,
    is_listed: bool,
    is_in_journal: bool,
}

#[derive(Default)]
pub(super) struct Lately {
    moment: Epoch,
    /// The large sites, and those that have changed since the last pruning.
    listed: Vec<SiteId>,
    /// While it is kept: what the sites that have changed had before.
    journal: Option<Vec<(SiteId, Blamed)>>,
}

impl Lately {
    #[inline]
    pub(super) fn before_change(&mut self, id: SiteId, site: &mut Site) {
        if site.noted.at_moment.is_behind(self.moment) {
            site.noted.at_moment.preserve(self.moment, site.blamed());
        }
        if !std::mem::replace(&mut site.noted.is_listed, true) {
            self.listed.push(id);
        }
        if let Some(journal) = &mut self.journal
            && !std::mem::replace(&mut site.noted.is_in_journal, true)
        {
            journal.push((id, site.blamed()));
        }
    }
}

impl Site {
    #[inline]
    pub fn blamed(&self) -> Blamed {
        let bytes = self.footprint();
        Blamed { held: bytes.held, touched: bytes.touched }
    }
}

impl Sites {
    /// Makes the present the moment of [`Self::at_moment`].
    #[inline]
    pub fn take_moment(&mut self) {
        self.lately.moment.advance();
    }

    pub fn at_moment(&self, id: SiteId) -> Blamed {
        self.get(id).noted.at_moment.get(self.lately.moment, self.get(id).blamed())
    }

    /// They include each site that has been large since the last pruning.
    pub fn listed(&self) -> &[SiteId] {
        &self.lately.listed
    }

    pub fn prune(&mut self, footprint_bytes: u64) {
        let least = (footprint_bytes / LARGE_PART).clamp(1, LARGE_BYTES) as i64;
        self.lately.listed.retain(|id| {
            let site = &mut self.sites[id.0 as usize];
            site.noted.is_listed = site.blamed().most() >= least;
            site.noted.is_listed
        });
    }

    pub fn keep_journal(&mut self, is_kept: bool) {
        self.read_journal(&mut Vec::new());
        self.lately.journal = is_kept.then(Vec::new);
    }

    /// Replaces `changes` with those since the last call.
    pub fn read_journal(&mut self, changes: &mut Vec<(SiteId, Blamed)>) {
        changes.clear();
        for (id, before) in self.lately.journal.iter_mut().flat_map(|journal| journal.drain(..)) {
            let site = &mut self.sites[id.0 as usize];
            site.noted.is_in_journal = false;
            changes.extend(Some((id, site.blamed() - before)).filter(|&(_, change)| change != Blamed::default()));
        }
    }
}
