//! What a report says of a service as a whole: its cgroup, and its starts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Exit;

/// The memory cgroup that the targets have to themselves, at the moment of `end_footprint`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cgroup {
    /// Its folder.
    pub path: String,
    /// The tightest of its own limit and those above it. Null if there is none.
    pub limit_bytes: Option<u64>,
    pub usage_bytes: u64,
    /// True if it was not read at that moment, as at a death. The usage is then the footprint of that moment, with the
    /// other parts of the last reading.
    pub is_estimate: bool,
    /// They add up to the usage.
    pub parts: CgroupParts,
    /// The usage without the page cache that has not been used lately, which is what `docker stats` and `kubectl top` show.
    /// Null in a report of a release that did not read it.
    #[serde(default)]
    pub working_set_bytes: Option<u64>,
    /// The highest usage that was read, or that the kernel has noted, under the present limit. Page cache can fill any limit, and is no sign of need.
    pub peak_usage_bytes: u64,
    /// The highest sum of the footprint and the earlier memory files. It is likewise from the time of this limit.
    pub peak_needed_bytes: u64,
}

impl Cgroup {
    /// They add up to the working set.
    pub fn working_set_parts(&self) -> Option<CgroupParts> {
        let bytes = self.working_set_bytes?;
        let page_cache = self.parts.page_cache.saturating_sub(self.usage_bytes.saturating_sub(bytes));
        Some(CgroupParts { page_cache, ..self.parts }.fitted(bytes))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CgroupParts {
    /// Without what is swapped, in hugetlb pages, or charged to another cgroup.
    pub footprint: u64,
    /// Pages of files on disk, which the kernel can take back.
    pub page_cache: u64,
    /// Kernel memory beyond the footprint's: tasks, descriptors, and caches of names and inodes.
    pub kernel: u64,
    /// Files in memory that it filled before the trace, and that no target maps. The kernel cannot take them back.
    pub earlier_memory_files: u64,
    /// The rest, such as pages that the kernel has charged in advance.
    pub other: u64,
}

impl CgroupParts {
    /// Makes them add up to `total_bytes`. Those that the kernel gives up first are the first to be cut.
    pub fn fitted(self, total_bytes: u64) -> Self {
        let mut rest = total_bytes;
        let [footprint, earlier_memory_files, kernel, page_cache] =
            [self.footprint, self.earlier_memory_files, self.kernel, self.page_cache].map(|bytes| {
                let taken = bytes.min(rest);
                rest -= taken;
                taken
            });
        Self { footprint, earlier_memory_files, kernel, page_cache, other: rest }
    }

    /// Each with its name in the JSON.
    pub fn named(&self) -> [(&'static str, u64); 5] {
        [
            ("footprint", self.footprint),
            ("earlier_memory_files", self.earlier_memory_files),
            ("kernel", self.kernel),
            ("page_cache", self.page_cache),
            ("other", self.other),
        ]
    }
}

/// A stretch of time in which a cgroup has processes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    /// From 1. A report lists the latest 1,000.
    pub number: u64,
    /// Of its first process.
    pub pid: u32,
    /// The last program that this process ran.
    pub program: String,
    pub start_ns: u64,
    /// Null if it was still running.
    pub end_ns: Option<u64>,
    /// That of its first process, which others can outlive.
    pub exit: Option<Exit>,
    pub oom_kills: u64,
    /// It has the quality of `peak_footprint`.
    pub peak_footprint_bytes: u64,
}
