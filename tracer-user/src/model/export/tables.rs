//! The report's tables: processes, mappings, memory files and sizes.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::measurements::Totals;
use crate::event::FileKind;
use crate::metric::Metric;
use crate::model::books::{Books, Group};
use crate::model::ledger::NamedFile;
use crate::model::memory::Memory;
use crate::model::processes::{Processes, shares_at_peak};
use crate::profile::{Detail, MappingUse, Process, SharedFile, SizeClass, is_own_choice, label_processes};

const TOP_MAPPINGS: usize = 100;

pub fn processes(all: &Processes, memory: &Memory, totals: &Totals, detail: Detail) -> Vec<Process> {
    let in_kills =
        all.kills.latest.iter().flat_map(|kill| kill.holders.iter().map(|&(id, _)| id).chain([kill.process_id]));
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
                renamed_to: row.comm.clone().filter(|comm| is_own_choice(comm, &row.command, &row.executable)),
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
    memory_files(&memory.books, |_, file| file.at_peak.get(epoch, file.bytes))
}

/// A memfd has no name to keep it.
pub fn left_behind(memory: &Memory) -> Vec<SharedFile> {
    memory_files(&memory.books, |path, file| if path.starts_with("/memfd:") { 0 } else { file.bytes })
}

fn memory_files(books: &Books, bytes_of: impl Fn(&str, &NamedFile) -> u64) -> Vec<SharedFile> {
    let mut files: Vec<_> = (books.objects.files.iter())
        .map(|(id, file)| (&books.paths[id.0 as usize], file))
        .map(|(path, file)| (Reverse(bytes_of(path, file)), path, file.writer))
        .filter(|&(Reverse(bytes), ..)| bytes > 0)
        .collect();
    files.sort_unstable();
    let largest = files.into_iter().take(TOP_MAPPINGS);
    largest.map(|(Reverse(bytes), path, writer_id)| SharedFile { path: path.clone(), bytes, writer_id }).collect()
}

pub fn size_classes(books: &Books) -> Vec<SizeClass> {
    let classes = books.size_classes.iter().enumerate().filter(|&(_, &allocations)| allocations > 0);
    classes
        .map(|(bits, &allocations)| SizeClass { up_to_bytes: 2u64.saturating_pow(bits as u32), allocations })
        .collect()
}
