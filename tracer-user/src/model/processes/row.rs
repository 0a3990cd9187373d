//! A row of the process table: one program image.

use std::sync::Arc;

use crate::metric::Metric;
use crate::model::whole::Whole;
use crate::model::window::{AtPeak, Epoch, PerPeak, Window, scale_to};
use crate::profile::{Exit, StartedBy};

/// A row's weight in the tree's footprint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub anon: u64,
    /// With huge pages and locked files.
    pub shmem: u64,
    /// Swap and page tables.
    pub other: u64,
}

pub struct Row {
    pub parent: Option<u32>,
    pub pid: u32,
    pub command: Arc<[String]>,
    pub executable: Arc<str>,
    /// What its first thread was last called.
    pub comm: Option<Arc<str>>,
    pub started_by: StartedBy,
    pub exit: Option<Exit>,
    pub window: Window,
    pub inherited_bytes: u64,
    pub share: Share,
    pub share_at_peak: AtPeak<Share>,
}

/// Each row's part of the footprint at its peak, if it was there. Pages that rows share are divided among them.
pub fn shares_at_peak(rows: &[Row], whole: &Whole, epochs: &PerPeak<Epoch>) -> Vec<Option<u64>> {
    let (epoch, parts) = (epochs[Metric::PeakFootprint], whole.at_peak[Metric::PeakFootprint]);
    let mut shares: Vec<Share> = rows.iter().map(|row| row.share_at_peak.get(epoch, row.share)).collect();
    scale_to(shares.iter_mut().map(|share| &mut share.anon), parts.anon_bytes);
    let mapped = shares
        .iter()
        .map(|share| share.shmem)
        .sum::<u64>()
        .min(parts.shmem_bytes + parts.hugetlb_bytes + parts.locked_bytes);
    scale_to(shares.iter_mut().map(|share| &mut share.shmem), mapped);
    let at_ns = whole.window.peaks[Metric::PeakFootprint].at_ns;
    let sums = Vec::from_iter(shares.iter().map(|share| share.anon + share.shmem + share.other));
    // Nothing says who has the pages of a parent that has ended. What is more than a row ever had goes to the others.
    let own_peak = |row: &Row| row.window.peaks[Metric::PeakFootprint].bytes;
    let mut excess: u64 = rows.iter().zip(&sums).map(|(row, bytes)| bytes.saturating_sub(own_peak(row))).sum();
    let share = |(row, bytes): (&Row, u64)| {
        let more = if bytes > 0 { own_peak(row).saturating_sub(bytes).min(excess) } else { 0 };
        excess -= more;
        (bytes > 0 || row.window.is_open_at(at_ns)).then_some(bytes.min(own_peak(row)) + more)
    };
    rows.iter().zip(sums).map(share).collect()
}
