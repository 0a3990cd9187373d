//! The report's tables: processes, mappings, memory files and sizes.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::Model;
use super::books::Group;
use super::measurements::Totals;
use super::rows::Share;
use super::usage::scale_to;
use crate::event::FileKind;
use crate::metric::Metric;
use crate::profile::{Detail, MappingUse, Process, SharedFile, SizeClass, label_processes};

const TOP_MAPPINGS: usize = 100;

impl Model {
    pub(super) fn process_table(&self, totals: &Totals, detail: Detail) -> Vec<Process> {
        let in_kills =
            self.oom_kills.iter().flat_map(|kill| kill.holders.iter().map(|&(id, _)| id).chain([kill.process_id]));
        let named: FxHashSet<u32> = self.owners.list.iter().map(|owner| owner.process_id).chain(in_kills).collect();
        let mut processes: Vec<Process> = (self.rows.iter().zip(self.shares()).zip(0..))
            .filter(|((row, _), id)| detail == Detail::Whole || row.end_ns.is_none() || named.contains(id))
            .map(|((row, share_at_peak_bytes), id)| Process {
                id,
                parent_id: row.parent,
                pid: row.pid,
                command: row.command.clone(),
                executable: row.executable.clone(),
                label: String::new(),
                started_by: row.started_by,
                start_ns: row.start_ns,
                end_ns: row.end_ns,
                exit: row.exit,
                metrics: self.row_metrics(id, totals),
                inherited_bytes: row.inherited_bytes,
                share_at_peak_bytes,
            })
            .collect();
        label_processes(&mut processes);
        processes
    }

    /// Each row's part of the footprint at its peak. Pages that rows share are divided among them.
    pub(super) fn shares(&self) -> Vec<Option<u64>> {
        let (epoch, parts) = (self.books.sites.epochs[Metric::PeakFootprint], self.at_peak[Metric::PeakFootprint]);
        let mut shares: Vec<Share> = self.rows.iter().map(|row| row.share_at_peak.get(epoch, row.share)).collect();
        scale_to(shares.iter_mut().map(|share| &mut share.anon), parts.anon_bytes);
        let mapped = shares.iter().map(|share| share.shmem).sum::<u64>().min(parts.shmem_bytes + parts.hugetlb_bytes);
        scale_to(shares.iter_mut().map(|share| &mut share.shmem), mapped);
        let at_ns = self.peaks[Metric::PeakFootprint].at_ns;
        let share = |(row, share): (&super::Row, Share)| {
            let bytes = share.anon + share.shmem + share.other;
            (bytes > 0 || (row.start_ns..row.end_ns.unwrap_or(u64::MAX)).contains(&at_ns)).then_some(bytes)
        };
        self.rows.iter().zip(shares).map(share).collect()
    }

    pub(super) fn mapping_table(&self) -> Vec<MappingUse> {
        let mut table: Vec<_> = (self.books.groups.iter().filter(|used| used.mapped.highest > 0))
            .map(|used| MappingUse {
                name: match used.group {
                    Group::File(file, _) | Group::Image(file, _) => self.paths[file.0 as usize].clone(),
                    Group::Kind(name) => name.to_owned(),
                },
                file_backed: matches!(used.group, Group::File(_, FileKind::Disk) | Group::Image(_, FileKind::Disk)),
                peak_mapped_bytes: used.mapped.highest as u64,
                peak_resident_bytes: used.resident.highest as u64,
            })
            .collect();
        table.sort_by_key(|used| Reverse((used.peak_resident_bytes, used.peak_mapped_bytes)));
        table.truncate(TOP_MAPPINGS);
        table
    }

    pub(super) fn shared_files(&self) -> Vec<SharedFile> {
        let epoch = self.books.sites.epochs[Metric::PeakFootprint];
        let mut files: Vec<_> = (self.footprint.files.iter())
            .map(|(id, file)| SharedFile {
                path: self.paths[id.0 as usize].clone(),
                bytes: file.at_peak.get(epoch, file.bytes),
                writer_id: file.writer,
            })
            .filter(|file| file.bytes > 0)
            .collect();
        files.sort_by(|first, second| (second.bytes, &first.path).cmp(&(first.bytes, &second.path)));
        files.truncate(TOP_MAPPINGS);
        files
    }

    pub(super) fn size_classes(&self) -> Vec<SizeClass> {
        let classes = self.books.size_classes.iter().enumerate().filter(|&(_, &allocations)| allocations > 0);
        classes
            .map(|(bits, &allocations)| SizeClass { up_to_bytes: 2u64.saturating_pow(bits as u32), allocations })
            .collect()
    }
}
