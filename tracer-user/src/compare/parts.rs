//! What a run's footprint is made of.

use crate::metric::Metric;
use crate::profile::{Process, Report, StartedBy};

/// The bytes of each kind of memory in the footprint: at the end for `end_footprint`, and else at its peak.
pub fn footprint_parts(report: &Report, metric: Metric) -> [(&'static str, u64); 5] {
    let at_peak = || report.at_peak.get(&Metric::PeakFootprint).copied().unwrap_or_default();
    let at = if metric == Metric::EndFootprint { report.at_end } else { at_peak() };
    [
        ("anonymous", at.anon_bytes),
        ("swapped", at.swap_bytes),
        ("shared", at.shmem_bytes),
        ("hugetlb", at.hugetlb_bytes),
        ("page tables", at.page_table_bytes),
    ]
}

/// A vfork child has no memory of its own.
pub fn with_memory(report: &Report) -> impl Iterator<Item = &Process> {
    report.processes.iter().filter(|process| process.started_by != StartedBy::Vfork)
}
