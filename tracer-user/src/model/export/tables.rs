//! The report's tables: processes, mappings, memory files and sizes.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::measurements::Totals;
use crate::event::FileKind;
use crate::metric::Metric;
use crate::model::memory::Memory;
use crate::model::processes::{Processes, shares_at_peak};
use crate::model::sites::books::{Books, Group};
use crate::profile::{Detail, MappingUse, Process, SharedFile, SizeClass, label_processes};

const TOP_MAPPINGS: usize = 100;

pub fn processes(all: &Processes, memory: &Memory, totals: &Totals, detail: Detail) -> Vec<Process> {
    let in_kills =
        all.oom_kills.iter().flat_map(|kill| kill.holders.iter().map(|&(id, _)| id).chain([kill.process_id]));
    let named: FxHashSet<u32> = all.owners.list.iter().map(|owner| owner.process_id).chain(in_kills).collect();
    let mut processes: Vec<Process> =
        (all.rows.iter().zip(shares_at_peak(&all.rows, &memory.whole, &memory.books.sites.epochs)).zip(0..))
            .filter(|((row, _), id)| detail == Detail::Whole || row.window.end_ns.is_none() || named.contains(id))
            .map(|((row, share_at_peak_bytes), id)| Process {
                id,
                parent_id: row.parent,
                pid: row.pid,
                command: row.command.clone(),
                executable: row.executable.clone(),
                label: String::new(),
                started_by: row.started_by,
                start_ns: row.window.start_ns,
                end_ns: row.window.end_ns,
                exit: row.exit,
                metrics: totals.of_row(id),
                inherited_bytes: row.inherited_bytes,
                share_at_peak_bytes,
            })
            .collect();
    label_processes(&mut processes);
    processes
}

pub fn mappings(books: &Books) -> Vec<MappingUse> {
    let mut table: Vec<_> = (books.groups.iter().filter(|used| used.mapped.highest > 0))
        .map(|used| MappingUse {
            name: match used.group {
                Group::File(file, _) | Group::Image(file, _) => books.paths[file.0 as usize].clone(),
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

pub fn shared_files(memory: &Memory) -> Vec<SharedFile> {
    let epoch = memory.books.sites.epochs[Metric::PeakFootprint];
    let mut files: Vec<_> = (memory.footprint.files.iter())
        .map(|(id, file)| SharedFile {
            path: memory.books.paths[id.0 as usize].clone(),
            bytes: file.at_peak.get(epoch, file.bytes),
            writer_id: file.writer,
        })
        .filter(|file| file.bytes > 0)
        .collect();
    files.sort_by(|first, second| (second.bytes, &first.path).cmp(&(first.bytes, &second.path)));
    files.truncate(TOP_MAPPINGS);
    files
}

pub fn size_classes(books: &Books) -> Vec<SizeClass> {
    let classes = books.size_classes.iter().enumerate().filter(|&(_, &allocations)| allocations > 0);
    classes
        .map(|(bits, &allocations)| SizeClass { up_to_bytes: 2u64.saturating_pow(bits as u32), allocations })
        .collect()
}
