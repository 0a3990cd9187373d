//! The kills of the OOM killer.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::model::whole::Whole;
use crate::profile::OomKill;

const HOLDERS_NAMED: usize = 5;
/// The kernel may kill a whole group at once. A kill is part of the one before if it comes within this time, and the
/// footprint has not risen by this much in between.
const TOGETHER_NS: u64 = 1_000_000_000;
const TOGETHER_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Kills {
    pub latest: VecDeque<OomKill>,
    pub count: u64,
    /// The limit of the latest reading of the cgroup, and how many kills had come by then.
    limit: (Option<u64>, u64),
}

impl Kills {
    /// `holders` has the footprint of each live row. Returns whether the kill is an event of its own.
    pub fn add(&mut self, victim: u32, mut holders: Vec<(u32, u64)>, whole: &mut Whole) -> bool {
        holders.sort_unstable_by_key(|&(row, bytes)| (Reverse(bytes), row));
        holders.truncate(HOLDERS_NAMED);
        let (bytes, at_ns) = (whole.parts.footprint_bytes(), whole.now_ns);
        let has_risen = bytes >= std::mem::replace(&mut whole.lowest_since_kill, bytes) + TOGETHER_BYTES;
        let is_apart = self.latest.back().is_none_or(|last| has_risen || at_ns - last.at_ns >= TOGETHER_NS);
        let (footprint_bytes, limit_bytes) = (Some(bytes), self.limit.0);
        self.latest.push_back(OomKill {
            process_id: victim,
            at_ns,
            holders,
            footprint_bytes,
            limit_bytes,
            post_mortem: None,
        });
        self.latest.drain(..self.latest.len().saturating_sub(OomKill::LISTED));
        self.count += 1;
        is_apart
    }

    /// A cgroup can be made, limited and overrun between two readings, so the later one holds for the kills in between.
    pub fn set_limit(&mut self, limit_bytes: Option<u64>) {
        let (_, earlier) = std::mem::replace(&mut self.limit, (limit_bytes, self.count));
        let since = self.latest.iter_mut().rev().take((self.count - earlier) as usize);
        since.for_each(|kill| kill.limit_bytes = kill.limit_bytes.or(limit_bytes));
    }

    /// The latest of the first `count`.
    pub fn up_to(&self, count: u64) -> Vec<OomKill> {
        let later = (self.count - count) as usize;
        self.latest.iter().take(self.latest.len().saturating_sub(later)).cloned().collect()
    }
}
