//! Noticing that the kernel has skipped every program on a tracepoint. It counts skips, and does not say for whom.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use crate::capture::ebpf::sys;
use crate::event::Loss;

/// A task can be preempted between two twins. Skips that lie further apart than this are of different events.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// One program's skips.
#[derive(Clone, Copy, Default)]
struct Count {
    skips: u64,
    /// The look at which they were last seen to have risen.
    rose: Option<Instant>,
    looked: Option<Instant>,
}

/// The programs on one tracepoint.
struct Watched {
    programs: Vec<OwnedFd>,
    counts: Vec<Count>,
    losses: &'static [Loss],
}

#[derive(Default)]
pub struct Skips(Vec<Watched>);

impl Skips {
    pub fn watch(&mut self, programs: Vec<OwnedFd>, losses: &'static [Loss]) {
        self.0.push(Watched { counts: vec![Count::default(); programs.len()], programs, losses });
    }

    pub fn forget(&mut self) {
        self.take();
        self.0.iter_mut().flat_map(|watched| &mut watched.counts).for_each(|count| count.rose = None);
    }

    /// What may have been lost since the last call.
    pub fn take(&mut self) -> Vec<Loss> {
        let (now, mut losses) = (Instant::now(), Vec::new());
        for Watched { programs, counts, losses: at_stake } in &mut self.0 {
            let skips = programs.iter().map(|program| sys::skipped_runs(program.as_fd()).unwrap_or(u64::MAX));
            if were_all_skipped(counts, skips, now) {
                log::debug!("the kernel skipped the programs for {at_stake:?}");
                losses.extend(*at_stake);
            }
        }
        losses
    }
}

/// A new skip may be as old as the previous look, however long ago that was.
fn were_all_skipped(counts: &mut [Count], skips: impl Iterator<Item = u64>, now: Instant) -> bool {
    let earliest = counts.first().and_then(|count| count.looked).unwrap_or(now);
    for (count, skips) in counts.iter_mut().zip(skips) {
        *count = Count { skips, rose: if count.skips == skips { count.rose } else { Some(now) }, looked: Some(now) };
    }
    counts.iter().any(|count| count.rose == Some(now))
        && counts
            .iter()
            .all(|count| count.rose.is_some_and(|rose| earliest.saturating_duration_since(rose) <= LONGEST_GAP))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict at each look, given its time in milliseconds and the counts then.
    fn verdicts<const N: usize>(looks: &[(u64, [u64; N])]) -> Vec<bool> {
        let (start, mut counts) = (Instant::now(), [Count::default(); N]);
        let look = |&(at, skips): &(u64, [u64; N])| {
            were_all_skipped(&mut counts, skips.into_iter(), start + Duration::from_millis(at))
        };
        looks.iter().map(look).collect()
    }

    #[test]
    fn a_lone_program_loses_events_at_each_skip() {
        assert_eq!(verdicts(&[(0, [0]), (10, [3]), (20, [3]), (30, [4])]), [false, true, false, true]);
    }

    #[test]
    fn twins_lose_events_only_when_both_are_skipped_at_about_one_time() {
        let looks = [(10, [1800, 0]), (4980, [1800, 0]), (5000, [1800, 1]), (5300, [1801, 1]), (5310, [1801, 1])];
        assert_eq!(verdicts(&looks), [false, false, false, true, false]);
    }

    #[test]
    fn a_late_look_does_not_part_two_skips() {
        assert_eq!(verdicts(&[(0, [1, 0]), (9000, [1, 1])]), [false, true]);
    }
}
