//! Keeping the process table of an attach bounded. A service may start processes for months.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Model;
use super::rows::Row;
use super::sites::HeapCounts;
use crate::event::Doubt;
use crate::metric::Metric;
use crate::profile::StartedBy;

/// Rows are retired each time that this many have been added.
const BATCH: usize = 512;
const LATEST_KEPT: usize = 256;
const LARGEST_KEPT: usize = 256;

/// What the rows that have left the table add to the tree's figures.
#[derive(Default)]
pub struct Retired {
    pub rows: u64,
    pub heap_counts: HeapCounts,
    pub cpu_ns: u64,
    pub doubts: Vec<Doubt>,
    /// The length of the table after the last time.
    kept: usize,
}

impl Retired {
    fn add(&mut self, row: Row) {
        self.rows += 1;
        self.heap_counts = self.heap_counts.plus(&row.heap_counts);
        self.cpu_ns += row.cpu_ns;
        for doubt in row.doubts {
            let is_alike = |known: &&mut Doubt| **known == Doubt { error_bound: known.error_bound, ..doubt.clone() };
            match self.doubts.iter_mut().find(is_alike) {
                Some(known) => {
                    known.error_bound = known.error_bound.zip(doubt.error_bound).map(|(sum, more)| sum + more)
                }
                None => self.doubts.push(doubt),
            }
        }
    }
}

impl Model {
    /// Drops the rows of processes that have ended, except the latest, the largest, and those that are referred to.
    pub(super) fn retire_rows(&mut self) {
        if self.rows.len() < self.retired.kept + BATCH || self.rows[0].started_by != StartedBy::Attach {
            return;
        }
        let mut largest = Vec::from_iter(0..self.rows.len() as u32);
        largest.sort_by_key(|&id| Reverse(self.rows[id as usize].peaks[Metric::PeakFootprint].bytes));
        let at_peak = self.shares().into_iter().zip(0..).filter_map(|(share, id)| share.and(Some(id)));
        let latest = (0..self.rows.len() as u32).rev().take(LATEST_KEPT);
        let mut kept: BTreeSet<u32> = largest.into_iter().take(LARGEST_KEPT).chain(at_peak).chain(latest).collect();
        kept.extend(self.row_references().map(|id| *id));
        let kept = Vec::from_iter(kept);
        let renumber = |id: u32| kept.binary_search(&id).ok().map(|index| index as u32);
        for id in self.row_references() {
            *id = renumber(*id).expect("a row that is referred to is kept");
        }
        for (row, id) in std::mem::take(&mut self.rows).into_iter().zip(0..) {
            match renumber(id) {
                Some(_) => self.rows.push(Row { parent: row.parent.and_then(renumber), ..row }),
                None => self.retired.add(row),
            }
        }
        self.retired.kept = self.rows.len();
    }

    /// Every index of a row, but for the rows' own parents. The first row is the first owner's.
    fn row_references(&mut self) -> impl Iterator<Item = &mut u32> {
        let kills = self.oom_kills.iter_mut();
        let moments = self.marks.waiting.iter_mut().chain(&mut self.ending);
        (self.processes.values_mut().map(|process| &mut process.row))
            .chain(self.members.values_mut().map(|member| &mut member.row))
            .chain(self.owners.list.iter_mut().map(|owner| &mut owner.process_id))
            .chain(self.footprint.files.values_mut().filter_map(|file| file.writer.as_mut()))
            .chain(kills.flat_map(|kill| kill.holders.iter_mut().map(|(id, _)| id).chain([&mut kill.process_id])))
            .chain(moments.flat_map(|moment| moment.rows.iter_mut().map(|(id, _)| id)))
    }
}
