//! Peaks, and what values were at them.

use std::ops::{Index, IndexMut};

use crate::metric::Metric;

pub const RESIDENT_PEAKS: [Metric; 5] =
    [Metric::PeakRss, Metric::PeakAnon, Metric::PeakFile, Metric::PeakShmem, Metric::PeakSwap];
pub const VIRTUAL_PEAKS: [Metric; 3] = [Metric::PeakVirtual, Metric::PeakVirtualAnon, Metric::PeakVirtualFile];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peak {
    pub bytes: u64,
    /// When it was first reached.
    pub at_ns: u64,
}

impl Peak {
    /// Whether `bytes` is a new high.
    #[inline]
    pub fn observe(&mut self, bytes: u64, at_ns: u64) -> bool {
        let higher = bytes > self.bytes;
        if higher {
            *self = Self { bytes, at_ns };
        }
        higher
    }
}

/// A value for each metric that is a peak.
#[derive(Clone, Debug, Default)]
pub struct PerPeak<T>([T; Metric::PeakHeap as usize + 1]);

impl<T> Index<Metric> for PerPeak<T> {
    type Output = T;

    fn index(&self, metric: Metric) -> &T {
        &self.0[metric as usize]
    }
}

impl<T> IndexMut<Metric> for PerPeak<T> {
    fn index_mut(&mut self, metric: Metric) -> &mut T {
        &mut self.0[metric as usize]
    }
}

/// Counts the moments of a peak. Advancing it is all that it takes to record the state of everything at a new high.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Epoch(u64);

impl Epoch {
    pub fn advance(&mut self) {
        self.0 += 1;
    }
}

/// What a value was at the latest moment of a peak. It is copied only when the value first changes afterwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct AtPeak<T> {
    epoch: Epoch,
    saved: T,
}

impl<T: Copy> AtPeak<T> {
    pub fn saved(epoch: Epoch, saved: T) -> Self {
        Self { epoch, saved }
    }

    #[inline]
    pub fn is_behind(&self, epoch: Epoch) -> bool {
        self.epoch != epoch
    }

    /// To be called before each change of the value.
    #[inline]
    pub fn preserve(&mut self, epoch: Epoch, now: T) {
        if self.is_behind(epoch) {
            *self = Self { epoch, saved: now };
        }
    }

    pub fn get(&self, epoch: Epoch, now: T) -> T {
        if self.epoch == epoch { self.saved } else { now }
    }
}

/// Shrinks or stretches `parts` in proportion, so that they add up to `total` exactly, unless all are 0.
pub fn scale_to<'a>(parts: impl IntoIterator<Item = &'a mut u64>, total: u64) {
    let mut parts: Vec<_> = parts.into_iter().collect();
    let sum: u128 = parts.iter().map(|part| u128::from(**part)).sum();
    let (mut running, mut given) = (0, 0);
    for part in parts.iter_mut().filter(|part| ***part > 0) {
        running += u128::from(**part);
        let due = (running * u128::from(total) / sum) as u64;
        (**part, given) = (due - given, due);
    }
}
