//! Levels of memory, and their peaks.

use std::ops::{Index, IndexMut};

use crate::event::Counter;
use crate::metric::Metric;
use crate::profile::Composition;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gauge {
    Anon,
    File,
    Shmem,
    Swap,
    Hugetlb,
    PageTables,
    LazilyFreed,
    Heap,
    Virtual,
    VirtualAnon,
    VirtualFile,
}

impl From<Counter> for Gauge {
    fn from(counter: Counter) -> Self {
        match counter {
            Counter::Anon => Self::Anon,
            Counter::File => Self::File,
            Counter::Shmem => Self::Shmem,
            Counter::Swap => Self::Swap,
            Counter::Hugetlb => Self::Hugetlb,
        }
    }
}

/// The bytes of each gauge, for one address space or summed over the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage([u64; Gauge::VirtualFile as usize + 1]);

impl Index<Gauge> for Usage {
    type Output = u64;

    fn index(&self, gauge: Gauge) -> &u64 {
        &self.0[gauge as usize]
    }
}

impl IndexMut<Gauge> for Usage {
    fn index_mut(&mut self, gauge: Gauge) -> &mut u64 {
        &mut self.0[gauge as usize]
    }
}

impl Usage {
    pub fn add(&mut self, gauge: Gauge, bytes: i64) {
        self[gauge] = self[gauge].strict_add_signed(bytes);
    }

    /// Updates a sum after one of its terms has changed.
    pub fn replace(&mut self, before: &Self, after: &Self) {
        for (sum, (before, after)) in self.0.iter_mut().zip(before.0.iter().zip(&after.0)) {
            *sum = *sum + after - before;
        }
    }

    pub fn composition(&self) -> Composition {
        Composition {
            anon_bytes: self[Gauge::Anon],
            swap_bytes: self[Gauge::Swap],
            shmem_bytes: self[Gauge::Shmem],
            hugetlb_bytes: self[Gauge::Hugetlb],
            page_table_bytes: self[Gauge::PageTables],
            file_bytes: self[Gauge::File],
            lazily_freed_bytes: self[Gauge::LazilyFreed],
            heap_bytes: Some(self[Gauge::Heap]),
            virtual_anon_bytes: self[Gauge::VirtualAnon],
        }
    }

    /// The present value of the quantity that `metric` is the peak or the end of.
    #[inline]
    pub fn level(&self, metric: Metric) -> u64 {
        match metric {
            Metric::PeakFootprint | Metric::EndFootprint => self.composition().footprint_bytes(),
            Metric::PeakRss | Metric::EndRss => self[Gauge::Anon] + self[Gauge::File] + self[Gauge::Shmem],
            Metric::PeakAnon | Metric::EndAnon => self[Gauge::Anon],
            Metric::PeakFile => self[Gauge::File],
            Metric::PeakShmem => self[Gauge::Shmem],
            Metric::PeakSwap => self[Gauge::Swap],
            Metric::PeakVirtual => self[Gauge::Virtual],
            Metric::PeakVirtualAnon => self[Gauge::VirtualAnon],
            Metric::PeakVirtualFile => self[Gauge::VirtualFile],
            Metric::PeakHeap | Metric::EndHeap => self[Gauge::Heap],
            _ => 0,
        }
    }
}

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
    /// To be called before each change of the value.
    #[inline]
    pub fn preserve(&mut self, epoch: Epoch, now: T) {
        if self.epoch != epoch {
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
