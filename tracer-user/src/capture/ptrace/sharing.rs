//! Counting shared pages once, from the kernel's proportional counts.
//!
//! A sample walks page tables, so not every reading takes one. Only a fork makes more pages shared, so the last
//! sample plus the forks since then never makes the footprint too high.

use rustc_hash::FxHashMap;

use super::counters::Status;
use super::queue::Queue;
use super::space::Space;
use crate::event::{Doubt, Event, SharingEvent, SpaceId};
use crate::host::clock::work_ns;
use crate::host::snapshot;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Timer,
    /// A call is about to give memory back.
    Release,
    /// This process's address space, or else the trace, is about to end, so there is no later chance.
    End(Option<u32>),
    /// This space has just been copied.
    Fork(SpaceId),
    /// A phase begins or ends.
    Mark,
}

#[derive(Default)]
pub struct Shares {
    /// A page is copied only by a thread that runs.
    pub cpu_since_sample_ns: u64,
    sample_cost_ns: u64,
    /// The last sample was of processes in the middle of their work. Timers are paced, so one more is cheap.
    was_timed: bool,
    duplicate_anon_bytes: u64,
    shmem_bytes: u64,
    /// Since the latest mark, from which on a phase has a peak of its own.
    highest_lately: u64,
    highest_footprint: u64,
    /// The same, if all the shared memory that may be out of sight is there.
    highest_possible: u64,
}

impl Shares {
    pub fn inherit(&mut self, anon_bytes: u64) {
        self.duplicate_anon_bytes += anon_bytes;
    }

    /// Each space comes with a thread that uses it. `file_bytes` is what the memory files hold.
    pub fn report(&mut self, occasion: Occasion, spaces: &[(&Space, u32)], file_bytes: u64, events: &mut Queue) {
        let all = || spaces.iter().map(|(space, _)| space);
        let private: u64 = all().map(|space| space.counters.private()).sum();
        let shmem: u64 = all().map(|space| space.counters.shmem).sum();
        let sharers = sharers(spaces);
        if sharers.is_empty() {
            (self.duplicate_anon_bytes, self.shmem_bytes) = (0, shmem);
        } else if self.is_due(occasion, self.may_be_peak(private + shmem.max(file_bytes))) {
            self.sample(sharers, shmem);
            self.was_timed = occasion == Occasion::Timer;
        }
        self.shmem_bytes = self.shmem_bytes.min(shmem);
        let Self { duplicate_anon_bytes, shmem_bytes, .. } = *self;
        events.send(Event::Sharing(SharingEvent::Sampled { duplicate_anon_bytes, shmem_bytes }));

        let private = private.saturating_sub(duplicate_anon_bytes);
        let mapped = all().map(|space| space.counters.shmem).fold(shmem_bytes, u64::max);
        let footprint = private + mapped.max(file_bytes);
        self.highest_footprint = self.highest_footprint.max(footprint);
        self.highest_lately = if occasion == Occasion::Mark { footprint } else { self.highest_lately.max(footprint) };
        let anonymous =
            all().map(|space| space.shared_anonymous_bytes.min(space.counters.shmem + space.shmem_left_by_others));
        self.highest_possible = self.highest_possible.max(private + anonymous.max().unwrap_or(0) + file_bytes);
    }

    /// Given the sum over the spaces, in which shared pages count several times.
    pub fn may_be_peak(&self, summed_bytes: u64) -> bool {
        summed_bytes > self.highest_lately
    }

    fn is_due(&self, occasion: Occasion, may_be_peak: bool) -> bool {
        let is_outdated = self.was_timed || self.cpu_since_sample_ns >= self.sample_cost_ns / 4;
        match occasion {
            Occasion::Timer => self.cpu_since_sample_ns > 0,
            Occasion::Release => may_be_peak && self.cpu_since_sample_ns >= self.sample_cost_ns * 16,
            Occasion::End(_) => may_be_peak && is_outdated,
            Occasion::Mark => is_outdated,
            // The child has its part of the pages already, and is not among the spaces yet.
            Occasion::Fork(_) => false,
        }
    }

    fn sample(&mut self, mut sharers: Vec<(&Space, u32)>, shmem: u64) {
        // A page that one space gives up during the sample must not count for it, and then in full for another.
        sharers.sort_by_key(|(space, _)| space.releases_under_way);
        let started_ns = work_ns();
        let own = snapshot::summed_proportions(sharers.iter().map(|&(_, thread)| thread));
        let counted = |bytes: fn(&Space) -> u64| sharers.iter().map(|(space, _)| bytes(space)).sum::<u64>();
        self.duplicate_anon_bytes = counted(|space| space.counters.anon).saturating_sub(own.own_anon_bytes);
        // A page that one space maps during the sample has counted in full for another, and then up to half for it.
        let risen =
            sharers.iter().filter(|_| own.own_shmem_bytes > 0).map(|&(space, thread)| shmem_rise(space, thread));
        self.shmem_bytes =
            shmem - counted(|space| space.counters.shmem) + own.own_shmem_bytes.saturating_sub(risen.sum::<u64>() / 2);
        (self.cpu_since_sample_ns, self.sample_cost_ns) = (0, work_ns() - started_ns);
    }

    pub fn finish(&self, events: &mut Queue) {
        if self.highest_possible > self.highest_footprint + self.highest_footprint / 64 + (1 << 20) {
            events.send(Doubt::SharedUnseen.for_all());
        }
    }
}

/// The shared memory that a space has mapped since its counters were read.
fn shmem_rise(space: &Space, thread: u32) -> u64 {
    let kibibytes = Status::read(thread).and_then(|status| status.number("RssShmem:"));
    (kibibytes.unwrap_or(0) << 10).saturating_sub(space.counters.shmem)
}

/// The spaces that may have a page in common with another.
fn sharers<'a>(spaces: &[(&'a Space, u32)]) -> Vec<(&'a Space, u32)> {
    let mut families = FxHashMap::<_, u32>::default();
    for (space, _) in spaces {
        *families.entry(space.family).or_default() += 1;
    }
    let with_shmem = spaces.iter().filter(|(space, _)| space.counters.shmem > 0).count();
    let shares = |space: &Space| families[&space.family] > 1 || (space.counters.shmem > 0 && with_shmem > 1);
    spaces.iter().copied().filter(|(space, _)| shares(space)).collect()
}
