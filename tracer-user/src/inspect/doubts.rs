//! How far one process's parts can be trusted.

use std::time::Duration;

use super::census::Census;
use super::jemalloc::THREAD_CACHE_BYTES;
use crate::host::snapshot::Proportions;
use crate::metric::size;
use crate::profile::inspection::{Allocator, Heap, Parts};

/// The most that a process is taken to allocate, fill and free in a nanosecond of CPU time.
const TURNOVER_BYTES: u64 = 8;

pub struct Doubts {
    /// `None` if it is exact.
    pub reason: Option<String>,
    pub bound: u64,
    /// The part of that which tracer has seen to be wrong.
    pub damaged_bytes: u64,
}

impl Doubts {
    /// `now` is the kernel's count afterwards, and `ran` the most CPU time that the process has had meanwhile.
    pub fn of(census: &Census, parts: &Parts, heaps: &[Heap], now: &Proportions, ran: Duration, threads: u64) -> Self {
        let (all, has_run) = (parts.sum(), !ran.is_zero());
        let (unread, doubtful) = (census.unread_bytes.min(parts.other), census.doubtful_bytes.min(all));
        let in_caches: u64 = heaps.iter().filter(|heap| heap.cached_bytes.is_none()).map(|heap| heap.used_bytes).sum();
        let has_stale_types =
            census.types.has_classes() && heaps.iter().any(|heap| heap.allocator == Allocator::Jemalloc);
        let (moved, turned) =
            (now.anon_bytes.abs_diff(all), (ran.as_nanos() as u64).saturating_mul(TURNOVER_BYTES).min(all));
        let unwalked = format!("up to {} of the heap could not be walked, and is under other", size(unread));
        let doubts = [
            (census.memory.is_late, parts.other, "reading it took too long, and the rest is under other"),
            (unread > 0, unread, &unwalked),
            (doubtful > 0, doubtful, "the allocator's records disagree with what was found"),
            (
                now.swapped_bytes > 0,
                parts.other - unread,
                "it is swapped out in part, and headers that are there cannot be read",
            ),
            (has_run, moved + turned, "it ran while it was read"),
            (!has_run && moved > 0, moved, "the kernel counts its pages differently"),
            (
                in_caches > 0,
                in_caches.min(threads * THREAD_CACHE_BYTES),
                "blocks in jemalloc's thread caches count as live",
            ),
            (
                has_stale_types,
                0,
                "jemalloc clears no block, so one that is reused and not yet written has its old type",
            ),
            (census.types.is_full, 0, "it has too many types to name them all"),
        ];
        let (bounds, reasons): (Vec<u64>, Vec<&str>) =
            doubts.into_iter().filter(|it| it.0).map(|it| (it.1, it.2)).unzip();
        let reason = (!reasons.is_empty()).then(|| reasons.join("; "));
        Self {
            reason,
            bound: bounds.iter().sum::<u64>().min(all.max(now.anon_bytes)),
            damaged_bytes: (unread + doubtful).min(all),
        }
    }
}
