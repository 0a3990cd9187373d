//! What running processes are found with. It comes piece by piece, and the trace's peaks start once it is whole.

use super::{Memory, STACKED_PEAKS};
use crate::event::{Address, KeptMemory, SpaceId, Span};
use crate::metric::Metric;
use crate::model::books::Books;
use crate::model::processes::Row;
use crate::model::sites::{Content, Label, Origin};
use crate::model::window::{Peak, RESIDENT_PEAKS};

impl Memory {
    pub(super) fn borrow(&mut self, rows: &mut [Row], id: SpaceId, span: Span, lender_id: SpaceId, from: Address) {
        let [Some(member), Some(lender)] = self.members.get_disjoint_mut([&id, &lender_id]) else { return };
        let before = member.space.usage;
        if member.users > 0 && lender.users > 0 {
            member.space.borrow(&mut self.books, &mut lender.space, span, from);
        }
        member.space.count_borrowed();
        self.whole.usage.replace(&before, &member.space.usage);
        self.update_share(rows, id);
    }

    pub(super) fn keep(&mut self, kept: &KeptMemory) {
        let Some(member) = self.members.get(&kept.space) else { return };
        let Books { sites, objects, .. } = &mut self.books;
        let site = sites.id(member.owner, Origin::Label(Label::BeforeAttach), Content::Memory(kept.inode.file));
        objects.files.entry(kept.inode.file).or_default().writer.get_or_insert(member.row);
        objects.adopt(sites, kept, site);
    }

    pub(super) fn settle(&mut self, rows: &mut [Row], unplaced_bytes: u64) {
        let spaces = self.members.iter().map(|(&id, member)| (id, &member.space.usage));
        self.footprint.settle(spaces, &self.whole.usage, unplaced_bytes, &self.books);
        self.take_stock(rows);
    }

    /// What a loss had spoiled has been found again.
    pub fn mend(&mut self, rows: &mut [Row]) {
        let spaces = self.members.iter().map(|(&id, member)| (id, &member.space.usage));
        self.footprint.mend(spaces, &self.whole.usage, &self.books);
        self.take_stock(rows);
    }

    fn take_stock(&mut self, rows: &mut [Row]) {
        self.members.keys().for_each(|&id| self.update_share(rows, id));
        self.observe_footprint();
        STACKED_PEAKS.into_iter().for_each(|metric| _ = self.retake(metric));
    }

    /// An attach has read what it began with. The peaks of what has ended meanwhile stay, if nothing else is left.
    pub fn finish_attaching(&mut self, rows: &mut [Row]) {
        self.is_attached = true;
        if self.members.is_empty() {
            return;
        }
        for metric in RESIDENT_PEAKS.into_iter().chain([Metric::PeakFootprint, Metric::PeakLocked]) {
            self.whole.window.peaks[metric] = Peak::default();
            self.members.values().for_each(|member| rows[member.row as usize].window.peaks[metric] = Peak::default());
        }
        self.whole.forget_past();
        Vec::from_iter(self.members.keys().copied()).into_iter().for_each(|id| self.change(rows, id, |_, _| {}));
    }
}
