//! What the targets' memory cgroup says of itself.

use std::sync::Arc;

/// It is from just before the events that precede it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CgroupReading {
    pub path: Arc<str>,
    pub limit_bytes: Option<u64>,
    pub usage_bytes: u64,
    /// The highest usage that is known to have come during the trace.
    pub highest_bytes: u64,
    /// With shared memory and locked pages.
    pub file_bytes: u64,
    pub shmem_bytes: u64,
    /// The pages of files that the kernel would take back first.
    pub inactive_file_bytes: u64,
    /// With page tables.
    pub kernel_bytes: u64,
    /// Since the first reading, in every cgroup that has had this path.
    pub oom_kills: u64,
    /// Whether this one has had any.
    pub has_killed: bool,
}
