//! Levels of memory, and totals of the heap.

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
    Locked,
    /// Anonymous pages that a relative or the ledger counts in the footprint.
    Borrowed,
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
            locked_bytes: self[Gauge::Locked],
            kernel_bytes: 0,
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
            Metric::PeakLocked => self[Gauge::Locked],
            Metric::PeakVirtual => self[Gauge::Virtual],
            Metric::PeakVirtualAnon => self[Gauge::VirtualAnon],
            Metric::PeakVirtualFile => self[Gauge::VirtualFile],
            Metric::PeakHeap | Metric::EndHeap => self[Gauge::Heap],
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HeapCounts {
    pub allocations: u64,
    pub allocated: u64,
    pub temporary: u64,
    /// Of the programs that have ended.
    pub unfreed: u64,
}

impl HeapCounts {
    pub fn plus(self, other: &Self) -> Self {
        Self {
            allocations: self.allocations + other.allocations,
            allocated: self.allocated.saturating_add(other.allocated),
            temporary: self.temporary + other.temporary,
            unfreed: self.unfreed.saturating_add(other.unfreed),
        }
    }
}
