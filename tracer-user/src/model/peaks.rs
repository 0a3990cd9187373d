//! Keeping the tree's sums, its peaks and the timeline up to date as address spaces change.

use super::Model;
use super::books::Books;
use super::rows::Share;
use super::space::Space;
use super::usage::{Gauge, RESIDENT_PEAKS, VIRTUAL_PEAKS};
use crate::event::SpaceId;
use crate::metric::Metric;
use crate::profile::Sample;

impl Model {
    /// Changes one address space, and brings the sums and the peaks up to date.
    pub(super) fn change(&mut self, id: SpaceId, change: impl FnOnce(&mut Space, &mut Books)) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let before = member.space.usage;
        change(&mut member.space, &mut self.books);
        let after = member.space.usage;
        self.usage.replace(&before, &after);
        self.footprint.space_changed(id, &after);
        let row = member.row as usize;
        self.rows[row].peaks[Metric::PeakFootprint].observe(after.level(Metric::PeakFootprint), self.now_ns);
        for metric in RESIDENT_PEAKS.into_iter().chain(VIRTUAL_PEAKS) {
            self.rows[row].peaks[metric].observe(after.level(metric), self.now_ns);
            self.observe(metric);
        }
        self.update_share(id);
        self.observe_footprint();
    }

    pub(super) fn update_share(&mut self, id: SpaceId) {
        let member = &self.members[&id];
        let (usage, row) = (&member.space.usage, &mut self.rows[member.row as usize]);
        row.share_at_peak.preserve(self.books.sites.epochs[Metric::PeakFootprint], row.share);
        row.share = Share {
            anon: self.footprint.own_anon(id, usage[Gauge::Anon], member.charged_bytes),
            shmem: usage[Gauge::Shmem] + usage[Gauge::Hugetlb],
            other: usage[Gauge::Swap] + usage[Gauge::PageTables],
        };
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, metric: Metric) {
        if self.peaks[metric].observe(self.usage.level(metric), self.now_ns) {
            self.at_peak[metric] = self.usage.composition();
            self.books.sites.epochs[metric].advance();
        }
    }

    pub(super) fn observe_footprint(&mut self) {
        let parts = self.footprint.parts(&self.usage, self.members.len());
        self.parts = parts;
        if self.peaks[Metric::PeakFootprint].observe(parts.footprint_bytes(), self.now_ns) {
            self.at_peak[Metric::PeakFootprint] = parts;
            self.books.sites.epochs[Metric::PeakFootprint].advance();
            self.check_thresholds();
        }
        self.timeline.record(Sample {
            at_ns: self.now_ns,
            footprint_bytes: parts.footprint_bytes(),
            anon_bytes: self.usage[Gauge::Anon],
            shmem_bytes: self.usage[Gauge::Shmem],
            file_bytes: self.usage[Gauge::File],
            heap_bytes: self.usage[Gauge::Heap],
        });
    }
}
