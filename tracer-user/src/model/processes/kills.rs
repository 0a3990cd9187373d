//! The kills of the OOM killer.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::event::CgroupReading;
use crate::model::books::Books;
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
    /// The cgroup has counted this many more.
    pub unseen: u64,
    /// As it was read during the present start. A cgroup that is made anew can have another.
    limit_bytes: Option<u64>,
    /// How many kills there have been in this start, from the first that came with no such reading.
    unread: usize,
}

impl Kills {
    /// `holders` has the footprint of each live row. Returns whether the kill is an event of its own.
    pub fn add(&mut self, victim: u32, mut holders: Vec<(u32, u64)>, books: &Books, whole: &mut Whole) -> bool {
        holders.sort_unstable_by_key(|&(row, bytes)| (Reverse(bytes), row));
        holders.truncate(HOLDERS_NAMED);
        let mut files = Vec::from_iter(books.objects.files.iter().map(|(id, file)| (Reverse(file.bytes), id.0)));
        files.sort_unstable();
        let files = files.into_iter().take(HOLDERS_NAMED).filter(|&(Reverse(bytes), _)| bytes > 0);
        let files = files.map(|(Reverse(bytes), id)| (books.paths[id as usize].clone(), bytes)).collect();
        let (bytes, at_ns) = (whole.parts.footprint_bytes(), whole.now_ns);
        let has_risen = bytes >= std::mem::replace(&mut whole.lowest_since_kill, bytes) + TOGETHER_BYTES;
        let is_apart = self.latest.back().is_none_or(|last| has_risen || at_ns - last.at_ns >= TOGETHER_NS);
        let (footprint_bytes, limit_bytes) = (Some(bytes), self.limit_bytes);
        self.unread += usize::from(limit_bytes.is_none() || self.unread > 0);
        self.latest.push_back(OomKill {
            process_id: victim,
            at_ns,
            holders,
            files,
            footprint_bytes,
            limit_bytes,
            post_mortem: None,
        });
        self.latest.drain(..self.latest.len().saturating_sub(OomKill::LISTED));
        self.count += 1;
        is_apart
    }

    pub fn begin_start(&mut self) {
        (self.limit_bytes, self.unread) = (None, 0);
    }

    /// A start can be over before its first reading. A later one holds for it if that cgroup has had a kill.
    pub fn read_limit(&mut self, reading: &CgroupReading) {
        self.limit_bytes = reading.limit_bytes;
        // One without a kill may have been taken just before it.
        if reading.has_killed {
            let unread = self.latest.iter_mut().rev().take(std::mem::take(&mut self.unread));
            unread.for_each(|kill| kill.limit_bytes = kill.limit_bytes.or(reading.limit_bytes));
        }
    }

    /// The latest of the first `count`.
    pub fn up_to(&self, count: u64) -> Vec<OomKill> {
        let later = (self.count - count) as usize;
        self.latest.iter().take(self.latest.len().saturating_sub(later)).cloned().collect()
    }
}
