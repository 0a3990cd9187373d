//! Setting a cgroup's own figures beside the footprint.

use super::whole::Whole;
use crate::event::CgroupReading;
use crate::profile::{Cgroup, CgroupParts, Composition, OomKill};

/// A victim may take this many readings to end, after the kernel has counted its kill.
const READINGS_TO_DIE: u32 = 50;

/// The cgroup's usage at one moment.
#[derive(Clone, Copy)]
pub struct Split {
    parts: CgroupParts,
    /// Where it was read at that moment.
    usage_bytes: Option<u64>,
    inactive_bytes: u64,
}

#[derive(Default)]
pub struct Account {
    /// With the time of the latest event before it, and what it came to.
    latest: Option<(CgroupReading, u64, CgroupParts)>,
    highest_bytes: u64,
    /// What the last two readings lacked of the footprint. One alone may only have come before its growth.
    elsewhere_bytes: [u64; 2],
    /// For how many readings the count of kills has been the same.
    quiet_readings: u32,
}

/// What a cgroup is charged for of a footprint.
fn charged(parts: &Composition) -> u64 {
    parts.footprint_bytes() - parts.swap_bytes - parts.hugetlb_bytes
}

impl Account {
    /// `start` is the number of the one that is running, if any is. Returns the kernel's count of kills, once their
    /// victims must have ended.
    pub fn add(&mut self, reading: CgroupReading, start: Option<u64>, whole: &mut Whole) -> Option<u64> {
        let own = whole.parts;
        if self.latest.as_ref().is_some_and(|(before, ..)| before.limit_bytes != reading.limit_bytes) {
            // A start can have come, and even gone, since the reading before.
            let is_new = self.latest.as_ref().is_some_and(|&(_, at_ns, _)| at_ns < whole.start_began_ns);
            (self.highest_bytes, whole.highest_under_limit) = (0, if is_new { whole.highest_in_start } else { 0 });
        }
        whole.older_files.read(reading.shmem_bytes, start);
        whole.observe_older_files();
        let parts = CgroupParts {
            footprint: charged(&own),
            earlier_memory_files: whole.older_files.beside(&own),
            kernel: reading.kernel_bytes.saturating_sub(own.page_table_bytes + own.kernel_bytes),
            page_cache: reading.file_bytes.saturating_sub(reading.shmem_bytes + own.locked_bytes),
            other: 0,
        };
        let (parts, kills) = (parts.fitted(reading.usage_bytes), reading.oom_kills);
        self.highest_bytes = self.highest_bytes.max(reading.highest_bytes);
        self.elsewhere_bytes = [self.elsewhere_bytes[1], charged(&own) - parts.footprint];
        let before = self.latest.replace((reading, whole.now_ns, parts));
        let is_quiet = before.is_some_and(|(before, ..)| before.oom_kills == kills);
        self.quiet_readings = if is_quiet { self.quiet_readings.saturating_add(1) } else { 0 };
        (start.is_none() || self.quiet_readings >= READINGS_TO_DIE).then_some(kills)
    }

    pub fn split(&self, whole: &Whole) -> Option<Split> {
        let &(ref reading, at_ns, parts) = self.latest.as_ref()?;
        let inactive_bytes = reading.inactive_file_bytes;
        if at_ns == whole.now_ns {
            return Some(Split { parts, usage_bytes: Some(reading.usage_bytes), inactive_bytes });
        }
        let footprint = charged(&whole.parts).saturating_sub(self.elsewhere_bytes[0].min(self.elsewhere_bytes[1]));
        let earlier_memory_files = whole.older_files.beside(&whole.parts);
        Some(Split {
            parts: CgroupParts { footprint, earlier_memory_files, ..parts },
            usage_bytes: None,
            inactive_bytes,
        })
    }

    /// At a moment, given its split if there had been a reading by then, and its footprint. A kill has its own limit.
    pub fn at(
        &self,
        split: Option<Split>,
        footprint: &Composition,
        kill: Option<&OomKill>,
        whole: &Whole,
    ) -> Option<Cgroup> {
        let (reading, _, later) = self.latest.as_ref()?;
        let parts = split.map_or(CgroupParts { footprint: charged(footprint), ..*later }, |split| split.parts);
        let limit_bytes = kill.and_then(|kill| kill.limit_bytes).or(reading.limit_bytes);
        let estimate = parts.named().iter().map(|(_, bytes)| bytes).sum::<u64>().min(limit_bytes.unwrap_or(u64::MAX));
        let read = split.and_then(|split| split.usage_bytes);
        let usage_bytes = read.unwrap_or(estimate);
        let fitted = parts.fitted(usage_bytes);
        // The cache that has had to make room since the reading was the inactive one.
        let inactive_bytes = split.map_or(reading.inactive_file_bytes, |split| split.inactive_bytes);
        let inactive_bytes = inactive_bytes.saturating_sub(parts.page_cache - fitted.page_cache);
        Some(Cgroup {
            path: reading.path.to_string(),
            limit_bytes,
            usage_bytes,
            is_estimate: read.is_none(),
            parts: fitted,
            working_set_bytes: Some(usage_bytes.saturating_sub(inactive_bytes)),
            peak_usage_bytes: self.highest_bytes,
            peak_needed_bytes: whole.highest_under_limit,
        })
    }
}
