//! The events that change the footprint and no address space's counters.

use super::Memory;
use crate::arch::page_size;
use crate::event::{Address, Counter, Inode, KernelEvent, Resize, Sharing, SharingEvent, SpaceId, StackId};
use crate::metric::Metric;
use crate::model::books::Books;
use crate::model::processes::Row;
use crate::model::sites::{Content, Origin};

impl Memory {
    pub fn write_fault(&mut self, rows: &mut [Row], id: SpaceId, address: Address, stack: Option<StackId>) {
        let mut is_copy = false;
        self.change(rows, id, |space, books| is_copy = space.write_fault(books, address, stack.into()));
        if is_copy && self.footprint.sharing() == Sharing::Inferred {
            self.members.entry(id).and_modify(|member| member.charged_bytes += page_size() as i64);
            self.update_share(rows, id);
        }
    }

    pub fn count_kernel(&mut self, event: KernelEvent) {
        // A count can be overtaken by its process's end.
        let is_over = |id| self.members.get(&id).is_none_or(|member| member.users == 0);
        if !matches!(event, KernelEvent::Buffers(id, _) | KernelEvent::Descriptors(id, _) if is_over(id)) {
            self.footprint.buffers.apply(event);
            self.observe_footprint();
        }
    }

    fn resize_file(&mut self, inode: Inode, bytes: u64, cause: Resize) {
        let Books { sites, objects, .. } = &mut self.books;
        let (before, mut site) = (objects.shared_bytes, None);
        if let Resize::Written { space, stack, .. } = cause
            && let Some(member) = self.members.get(&space)
        {
            objects.files.entry(inode.file).or_default().writer.get_or_insert(member.row);
            site =
                Some(sites.id(member.owner, stack.map_or(Origin::Unknown, Origin::Stack), Content::Memory(inode.file)));
        }
        if let Resize::Written { most_bytes, .. } = cause
            && objects.size_of(inode).is_some_and(|size| bytes + 2 * page_size() < size.saturating_add(most_bytes))
        {
            self.footprint.note_short_write();
        }
        let made = objects.made_bytes;
        objects.resize(sites, inode, bytes, cause, site);
        if cause == Resize::ShrunkOutside {
            self.footprint.remove_uncharged_shmem(made.saturating_sub(objects.made_bytes));
        }
        self.observe_footprint();
        if self.books.objects.shared_bytes > before {
            self.retake(Metric::PeakFootprint);
        }
    }

    pub fn share(&mut self, rows: &mut [Row], event: SharingEvent) {
        let before = self.whole.window.peaks[Metric::PeakFootprint].bytes;
        let is_charge = matches!(event, SharingEvent::Charged { .. });
        match event {
            SharingEvent::Charged { counter, total_bytes, space, delta_bytes } => {
                self.footprint.charge(counter, total_bytes, &self.books);
                if let Some(member) = self.members.get_mut(&space).filter(|_| counter == Counter::Anon) {
                    member.charged_bytes += delta_bytes;
                    self.update_share(rows, space);
                }
            }
            SharingEvent::Swapped => self.footprint.note_swapped_shmem(),
            SharingEvent::Pending => return self.footprint.await_sample(),
            SharingEvent::Borrowed { space, span, lender, from } => {
                return self.borrow(rows, space, span, lender, from);
            }
            SharingEvent::Kept(kept) => self.keep(&kept),
            SharingEvent::Settled { unplaced_bytes } => return self.settle(rows, unplaced_bytes),
            SharingEvent::FoundHugetlb { bytes } => self.footprint.find_hugetlb(bytes),
            SharingEvent::Found { shmem_bytes } => return self.footprint.find_shmem(shmem_bytes),
            SharingEvent::Sampled { duplicate_anon_bytes, shmem_bytes } => {
                self.footprint.sample(duplicate_anon_bytes, shmem_bytes);
                self.members.keys().for_each(|&id| self.update_share(rows, id));
            }
            SharingEvent::MemoryFile { inode, bytes, cause } => return self.resize_file(inode, bytes, cause),
        }
        self.observe_footprint();
        let has_risen = self.whole.window.peaks[Metric::PeakFootprint].bytes > before;
        self.raised_by_charge = has_risen && is_charge;
    }
}
