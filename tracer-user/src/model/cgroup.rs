//! Setting a cgroup's own figures beside the footprint.

use super::whole::Whole;
use crate::event::CgroupReading;
use crate::profile::{Cgroup, CgroupParts, Composition};

/// The kernel's own statistics lag by less than this.
const LEAST_FILE_BYTES: u64 = 1 << 20;

/// What a reading came to.
#[derive(Clone, Copy)]
pub struct Split {
    parts: CgroupParts,
    /// The time of the latest event before it.
    at_ns: u64,
    usage_bytes: u64,
}

#[derive(Default)]
pub struct Account {
    latest: Option<(CgroupReading, Split)>,
    highest_bytes: u64,
    /// The start in which the earlier files were last measured. They cannot grow during one.
    measured_in: Option<u64>,
    most_file_bytes: u64,
}

/// What a cgroup is charged for of a footprint.
fn charged(parts: &Composition) -> u64 {
    parts.footprint_bytes() - parts.swap_bytes - parts.hugetlb_bytes
}

/// Makes the parts add up to `usage_bytes`. Those that the kernel gives up first are the first to be cut.
fn fit(parts: CgroupParts, usage_bytes: u64) -> CgroupParts {
    let mut rest = usage_bytes;
    let [footprint, earlier_memory_files, kernel, page_cache] =
        [parts.footprint, parts.earlier_memory_files, parts.kernel, parts.page_cache].map(|bytes| {
            let taken = bytes.min(rest);
            rest -= taken;
            taken
        });
    CgroupParts { footprint, earlier_memory_files, kernel, page_cache, other: rest }
}

impl Account {
    /// `start` is the number of the one that is running, if any is.
    pub fn add(&mut self, reading: CgroupReading, start: Option<u64>, whole: &mut Whole) {
        let own = whole.parts;
        let files =
            Some(reading.shmem_bytes.saturating_sub(own.shmem_bytes)).filter(|&bytes| bytes >= LEAST_FILE_BYTES);
        if std::mem::replace(&mut self.measured_in, start) != start || start.is_none() {
            self.most_file_bytes = files.unwrap_or(0);
        }
        let parts = CgroupParts {
            footprint: charged(&own),
            earlier_memory_files: files.unwrap_or(0).min(self.most_file_bytes),
            kernel: reading.kernel_bytes.saturating_sub(own.page_table_bytes + own.kernel_bytes),
            page_cache: reading.file_bytes.saturating_sub(reading.shmem_bytes + own.locked_bytes),
            other: 0,
        };
        whole.set_earlier_files(parts.earlier_memory_files);
        self.highest_bytes = self.highest_bytes.max(reading.highest_bytes);
        let usage_bytes = reading.usage_bytes;
        self.latest = Some((reading, Split { parts: fit(parts, usage_bytes), at_ns: whole.now_ns, usage_bytes }));
    }

    pub fn split(&self) -> Option<Split> {
        self.latest.as_ref().map(|&(_, split)| split)
    }

    /// At a moment, given the footprint then and the last reading before it.
    pub fn at(&self, at_ns: u64, footprint: &Composition, before: Option<Split>, whole: &Whole) -> Option<Cgroup> {
        let (reading, latest) = self.latest.as_ref()?;
        let (Split { parts, .. }, fresh) = (before.unwrap_or(*latest), before.filter(|split| split.at_ns == at_ns));
        let parts = CgroupParts { footprint: charged(footprint), ..parts };
        let within_limit = |bytes: u64| bytes.min(reading.limit_bytes.unwrap_or(u64::MAX));
        let estimate = within_limit(parts.named().iter().map(|(_, bytes)| bytes).sum());
        let usage_bytes = fresh.map_or(estimate, |split| split.usage_bytes);
        Some(Cgroup {
            path: reading.path.to_string(),
            limit_bytes: reading.limit_bytes,
            usage_bytes,
            is_estimate: fresh.is_none(),
            parts: fit(parts, usage_bytes),
            peak_usage_bytes: self.highest_bytes.max(usage_bytes),
            peak_needed_bytes: whole.highest_with_files,
        })
    }
}
