//! The highest moment of a stretch of time, and a copy of its largest sites.

use std::cmp::Reverse;

use crate::model::sites::SiteId;
use crate::model::sites::lately::Blamed;
use crate::profile::Composition;

pub const MOST_SITES: usize = 200;

#[derive(Clone, Default)]
pub struct Picture {
    pub at_ns: u64,
    pub totals: Composition,
    pub is_without_probes: bool,
    pub sites: Vec<(SiteId, Blamed)>,
}

#[derive(Default)]
pub struct Summit {
    /// Without its sites.
    pub picture: Picture,
    /// `None` until it has seen a level.
    bytes: Option<u64>,
    /// The level has stayed there. Pages can come before what names them, such as the block of a `calloc`.
    is_open: bool,
}

impl Summit {
    /// Whether the present is to be its moment.
    #[inline]
    pub fn observe(&mut self, totals: &Composition, now_ns: u64, is_without_probes: bool) -> bool {
        let bytes = Some(totals.footprint_bytes());
        if bytes > self.bytes {
            (self.picture.at_ns, self.picture.totals, self.picture.is_without_probes) =
                (now_ns, *totals, is_without_probes);
            (self.bytes, self.is_open) = (bytes, true);
        }
        self.is_open &= bytes == self.bytes;
        self.is_open
    }

    #[inline]
    pub fn close(&mut self) {
        self.is_open = false;
    }
}

/// In no order.
pub fn largest(sites: impl Iterator<Item = (SiteId, Blamed)>, most: usize) -> Vec<(SiteId, Blamed)> {
    let mut sites = Vec::from_iter(sites.filter(|(_, bytes)| bytes.most() > 0));
    if sites.len() > most {
        sites.select_nth_unstable_by_key(most, |&(id, bytes)| (Reverse(bytes.most()), id));
    }
    sites[..sites.len().min(most)].to_vec()
}
