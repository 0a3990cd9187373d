//! The tree's memory with each page counted once.
//!
//! Summed counters are too high where processes share pages and blind to shared memory that nobody maps. The
//! kernel's charges correct both. Where there are none the ledger does, or samples from `/proc`.

use super::books::Books;
use super::buffers::Buffers;
use super::duplicates::{Duplicates, Part};
use super::window::{Gauge, Usage};
use crate::arch::page_size;
use crate::event::{Counter, Doubt, Loss, Sharing, SpaceId};
use crate::profile::Composition;

/// Any job has a little in pipes and sockets. That is no part of its footprint, and `suggested_limit` leaves room for it.
const LEAST_KERNEL_BYTES: u64 = 1 << 20;

/// A file that is being emptied has lost up to this much more than was reported. Each thread can be emptying one.
const UNREPORTED_PAGES: u64 = 32;

/// While a space lives, its charges can be this far ahead of its level, as in an `exec`.
const UNDER_WAY_PAGES: u64 = 64;

/// A running sum from the kernel, and what it does not know of.
#[derive(Default)]
struct Charges {
    total: i64,
    offset: i64,
}

impl Charges {
    fn bytes(&self) -> u64 {
        (self.total + self.offset).max(0) as u64
    }
}

/// The level of the address space that had the most when it last changed: never more than the tree holds.
#[derive(Default)]
struct Largest {
    space: Option<SpaceId>,
    bytes: u64,
}

impl Largest {
    fn update(&mut self, space: SpaceId, bytes: u64) {
        if bytes >= self.bytes || self.space == Some(space) {
            *self = Self { space: Some(space), bytes };
        }
    }
}

/// What lost events have made unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Forgotten {
    #[default]
    Nothing,
    Levels,
    /// Which pages each space has, and so which of them are the same.
    Pages,
}

#[derive(Default)]
pub struct Footprint {
    sharing: Sharing,
    anon: Charges,
    shmem: Charges,
    duplicates: Duplicates,
    forgotten: Forgotten,
    /// What found processes share at addresses that tracer may not read.
    unplaced_duplicates: u64,
    shmem_sampled: u64,
    awaits_sample: bool,
    /// Without events: what the processes that were found kept of shared memory then.
    found_shmem: u64,
    /// Likewise of shared hugetlb pages, with any backend. They count for as long as that much is mapped.
    found_hugetlb: u64,
    /// The sum of the rises of the charges for shared memory.
    shmem_added: u64,
    /// Anonymous, shared and hugetlb.
    largest: [Largest; 3],
    pub buffers: Buffers,
    has_kernel_part: bool,
    most_doubtful_locked: u64,
    /// The most that the anonymous part was in doubt at any time, apart from the charges.
    most_duplicates: u64,
    most_hugetlb_duplicates: u64,
    /// The most that the charges have been set right by.
    most_drift: u64,
    guessed_shmem: bool,
    /// The charges for shared memory are of no use any more.
    has_swapped_shmem: bool,
    has_files_on_swap: bool,
    guessed_hugetlb: bool,
    swapped_while_shared: bool,
    found_spaces: u32,
}

impl Footprint {
    pub fn new(sharing: Sharing) -> Self {
        Self { sharing, ..Self::default() }
    }

    pub fn sharing(&self) -> Sharing {
        self.sharing
    }

    /// Anonymous memory has come or gone without a charge.
    pub fn add_uncharged(&mut self, bytes: i64) {
        self.anon.offset += bytes;
    }

    /// An address space starts with `bytes` of anonymous memory that its parent may hold too.
    pub fn add_fork(&mut self, space: SpaceId, bytes: u64, found: bool) {
        // The first that is found has nobody to share with yet.
        let bytes = if found && self.found_spaces == 0 { 0 } else { bytes };
        self.duplicates.set(space, Part { at_most: bytes, sampled: if found { 0 } else { bytes } });
        self.found_spaces += u32::from(found);
    }

    fn compare(&mut self, space: SpaceId, usage: &Usage) {
        for (largest, gauge) in self.largest.iter_mut().zip([Gauge::Anon, Gauge::Shmem, Gauge::Hugetlb]) {
            largest.update(space, usage[gauge]);
        }
    }

    pub fn space_changed(&mut self, space: SpaceId, usage: &Usage) {
        self.compare(space, usage);
        if self.forgotten == Forgotten::Nothing {
            self.duplicates.cap(space, usage[Gauge::Anon] + usage[Gauge::Swap]);
        }
    }

    pub fn doubt_locked(&mut self, bytes: u64) {
        self.most_doubtful_locked = self.most_doubtful_locked.max(bytes);
    }

    /// To be called once the space is empty.
    pub fn remove_space<'a>(&mut self, space: SpaceId, others: impl Iterator<Item = (SpaceId, &'a Usage)>) {
        self.buffers.remove_space(space);
        self.duplicates.remove(space);
        if self.largest[0].space == Some(space) {
            others.for_each(|(other, usage)| self.compare(other, usage));
        }
    }

    pub fn charge(&mut self, counter: Counter, total: i64, books: &Books) {
        if counter == Counter::Anon {
            self.anon.total = total;
            return;
        }
        self.shmem_added += (total - std::mem::replace(&mut self.shmem.total, total)).max(0) as u64;
        if total + self.shmem.offset < 0 {
            // The tree has released shared memory that it did not make, which may have hidden some that it did.
            self.guessed_shmem |= books.objects.reported_bytes > 0 || self.largest[1].bytes > 0;
            self.shmem.offset = -total;
        }
    }

    pub fn note_swapped_shmem(&mut self) {
        self.has_swapped_shmem = true;
        self.guessed_shmem |= self.shmem.bytes() > 0;
    }

    /// A file's size leaves out its pages on swap, so those show as a write that adds less than it should.
    pub fn note_short_write(&mut self) {
        self.has_files_on_swap |= self.has_swapped_shmem;
    }

    pub fn has_shmem_charges(&self) -> bool {
        self.shmem_sharing() == Sharing::Charged
    }

    /// How shared memory is counted.
    fn shmem_sharing(&self) -> Sharing {
        if self.has_swapped_shmem { Sharing::Inferred } else { self.sharing }
    }

    pub fn await_sample(&mut self) {
        self.awaits_sample = true;
    }

    pub fn find_shmem(&mut self, bytes: u64) {
        self.found_shmem = bytes;
    }

    pub fn find_hugetlb(&mut self, bytes: u64) {
        self.found_hugetlb += bytes;
    }

    /// Shared memory has gone without a charge.
    pub fn remove_uncharged_shmem(&mut self, bytes: u64) {
        self.shmem.offset -= bytes.min(self.shmem.bytes()) as i64;
    }

    /// The ledger knows what has been found, and stands for the charges from before.
    pub fn settle<'a>(
        &mut self,
        spaces: impl Iterator<Item = (SpaceId, &'a Usage)>,
        sum: &Usage,
        unplaced: u64,
        books: &Books,
    ) {
        self.unplaced_duplicates += unplaced;
        self.shmem.offset += books.objects.shared_bytes.saturating_sub(self.shmem.bytes()) as i64;
        if self.forgotten == Forgotten::Nothing {
            let placed = spaces.filter(|_| self.unplaced_duplicates == 0);
            placed.for_each(|(space, usage)| self.duplicates.cap(space, usage[Gauge::Borrowed]));
            self.trust_ledger(sum, books);
        }
    }

    fn trust_ledger(&mut self, sum: &Usage, books: &Books) {
        self.awaits_sample = false;
        self.anon.offset = self.inferred_anon(sum, books) as i64 - self.anon.total;
    }

    /// Charges are lost with levels. So until [`Self::mend`], the spaces together are only known to have what the largest has.
    pub fn forget(&mut self, loss: Loss) {
        match loss {
            Loss::Heap => {}
            Loss::Levels => self.forgotten = self.forgotten.max(Forgotten::Levels),
            Loss::Mappings | Loss::Processes => (self.forgotten, self.unplaced_duplicates) = (Forgotten::Pages, 0),
        }
    }

    /// What was forgotten has been read again.
    pub fn mend<'a>(&mut self, spaces: impl Iterator<Item = (SpaceId, &'a Usage)>, sum: &Usage, books: &Books) {
        let forgotten = std::mem::take(&mut self.forgotten);
        if forgotten == Forgotten::Nothing {
            return;
        }
        for (space, usage) in spaces {
            let at_most = match forgotten {
                _ if self.unplaced_duplicates > 0 => u64::MAX,
                Forgotten::Pages => usage[Gauge::Borrowed],
                _ => usage[Gauge::Borrowed].max(self.duplicates.of(space).map_or(0, |part| part.at_most)),
            };
            let at_most = at_most.min(usage[Gauge::Anon] + usage[Gauge::Swap]);
            self.duplicates.set(space, Part { at_most, sampled: 0 });
        }
        self.trust_ledger(sum, books);
    }

    /// One space is left, or none, so this is the anonymous memory. A service's charges may have drifted for days.
    pub fn anchor(&mut self, anon_bytes: u64) {
        let offset = anon_bytes as i64 - self.anon.total;
        let drift = offset.abs_diff(std::mem::replace(&mut self.anon.offset, offset));
        if anon_bytes == 0 || drift > UNDER_WAY_PAGES * page_size() {
            self.most_drift = self.most_drift.max(drift);
        }
        self.unplaced_duplicates = 0;
    }

    fn inferred_anon(&self, sum: &Usage, books: &Books) -> u64 {
        (sum[Gauge::Anon] - sum[Gauge::Borrowed] + books.ledger.bytes()).saturating_sub(self.unplaced_duplicates)
    }

    pub fn sample(&mut self, duplicate_anon_bytes: u64, shmem_bytes: u64) {
        self.awaits_sample = false;
        self.shmem_sampled = shmem_bytes;
        self.duplicates.sample(duplicate_anon_bytes);
    }

    /// The anonymous memory of a space that no other space accounts for, given the net of its charges, or its copies.
    pub fn own_anon(&self, space: SpaceId, anon: u64, charged: i64) -> u64 {
        match (self.duplicates.of(space), self.sharing) {
            (None, _) => anon,
            (Some(fork), Sharing::Charged) => anon.saturating_sub(fork.at_most).max(charged.max(0) as u64).min(anon),
            (Some(fork), Sharing::Inferred) => (anon.saturating_sub(fork.at_most) + charged as u64).min(anon),
            (Some(fork), Sharing::Sampled) => anon.saturating_sub(fork.sampled),
        }
    }

    /// The parts of the footprint now, given the sums over the tree's `spaces`.
    pub fn parts(&mut self, sum: &Usage, spaces: usize, books: &Books) -> Composition {
        let kernel = self.buffers.bytes() + books.objects.ring_bytes;
        let kernel_bytes = if kernel >= LEAST_KERNEL_BYTES { kernel } else { 0 };
        self.has_kernel_part |= kernel_bytes > 0;
        let mut parts = Composition { locked_bytes: books.locks.bytes, kernel_bytes, ..sum.composition() };
        let [anon, shmem, hugetlb] = self.largest.each_ref().map(|largest| largest.bytes);
        if spaces > 1 {
            let (duplicates, is_whole) = (self.duplicates.sum(), self.forgotten == Forgotten::Nothing);
            let estimate = match self.sharing {
                _ if self.awaits_sample || !is_whole => 0,
                Sharing::Charged => self.anon.bytes(),
                Sharing::Inferred => self.inferred_anon(sum, books),
                Sharing::Sampled => parts.anon_bytes.saturating_sub(duplicates.sampled),
            };
            let least = if is_whole { parts.anon_bytes.saturating_sub(duplicates.at_most).max(anon) } else { anon };
            self.most_duplicates = self.most_duplicates.max(parts.anon_bytes.saturating_sub(least));
            self.swapped_while_shared |= parts.swap_bytes > 0 && duplicates.at_most > 0;
            self.most_hugetlb_duplicates =
                self.most_hugetlb_duplicates.max(parts.hugetlb_bytes.saturating_sub(hugetlb));
            parts.anon_bytes = estimate.max(least).min(parts.anon_bytes);
            parts.hugetlb_bytes = hugetlb;
        }
        self.found_hugetlb = self.found_hugetlb.min(books.huge_mapped_bytes);
        // Pages that later processes add are known only while one of those has them.
        self.guessed_hugetlb |= self.found_hugetlb > parts.hugetlb_bytes;
        parts.hugetlb_bytes = parts.hugetlb_bytes.max(self.found_hugetlb);
        let mapped = if spaces > 1 { shmem } else { parts.shmem_bytes };
        parts.shmem_bytes = match self.shmem_sharing() {
            Sharing::Charged => {
                // Deleting an older file takes charges away that the tree never had.
                let in_files = books.objects.reported_bytes.min(self.shmem_added);
                let is_short = in_files > self.shmem.bytes() + (spaces as u64 + 4) * UNREPORTED_PAGES * page_size();
                self.guessed_shmem |= is_short;
                if is_short { in_files } else { self.shmem.bytes() }.max(mapped)
            }
            Sharing::Inferred => {
                self.guessed_shmem |= books.objects.shared_bytes > if self.has_swapped_shmem { 0 } else { mapped };
                books.objects.shared_bytes.max(mapped)
            }
            Sharing::Sampled => {
                let in_files = books.objects.reported_bytes + if spaces > 0 { self.found_shmem } else { 0 };
                self.guessed_shmem |= parts.shmem_bytes > mapped || in_files > 0;
                // Processes that were found can each have the same unnamed object.
                let seen = if self.found_spaces == 0 { books.objects.shared_bytes } else { 0 };
                self.shmem_sampled.min(parts.shmem_bytes).max(mapped).max(in_files).max(seen)
            }
        };
        parts
    }

    /// The shared memory that the tree has made or was found with, and not just mapped.
    pub fn own_shmem(&self, books: &Books) -> u64 {
        match self.shmem_sharing() {
            Sharing::Charged => self.shmem.bytes(),
            Sharing::Inferred => books.objects.made_bytes,
            Sharing::Sampled => books.objects.reported_bytes,
        }
    }

    /// Why the peak is not exact. `all_gone` says that no address space is left, so every charge should be undone.
    pub fn doubts(&self, all_gone: bool) -> Vec<Doubt> {
        let is_charged = self.sharing == Sharing::Charged;
        let left = if all_gone { (self.anon.total + self.anon.offset).unsigned_abs() } else { 0 };
        let drift = if is_charged { left.max(self.most_drift).min(self.most_duplicates) } else { 0 };
        let [forks, shared] = match self.sharing {
            Sharing::Charged if self.has_swapped_shmem => [Doubt::ForksSampled, Doubt::SharedOnSwap],
            Sharing::Charged => [Doubt::ForksSampled, Doubt::ForeignShared],
            Sharing::Inferred => [Doubt::SharingInferred, Doubt::SharingInferred],
            Sharing::Sampled => [Doubt::ForksSampled, Doubt::SharedSampled],
        };
        let doubts = [
            (!is_charged && self.most_duplicates > 0, forks),
            (self.guessed_shmem, shared),
            (self.has_files_on_swap, Doubt::FilesOnSwap),
            (self.guessed_hugetlb, Doubt::EarlierHugetlb),
            (self.has_kernel_part, Doubt::KernelSampled),
            (self.most_doubtful_locked > 0, Doubt::LocksPlaced { bytes: self.most_doubtful_locked }),
            (self.found_spaces > 1, Doubt::SampledAtAttach),
            (self.swapped_while_shared, Doubt::SharedSwap),
            (drift > 0, Doubt::OutsideReleases { bytes: drift }),
            (self.most_hugetlb_duplicates > 0, Doubt::SharedHugetlb { bytes: self.most_hugetlb_duplicates }),
        ];
        doubts.into_iter().filter_map(|(applies, doubt)| applies.then_some(doubt)).collect()
    }
}

/// A no-swap limit that a run with this footprint survives. The table of metrics gives the formula to users.
pub fn suggested_limit(footprint_bytes: u64, threads: u64, descriptors: u64) -> u64 {
    let kernel_bytes = threads * ((60 << 10) + page_size()) + descriptors * page_size();
    (footprint_bytes + footprint_bytes / 25 + (12 << 20) + kernel_bytes).next_multiple_of(1 << 20)
}
