//! Reading from `/proc` what the processes that `adopt` has found came with: their mappings, and then their pages.

use std::hash::BuildHasher;
use std::os::fd::AsRawFd;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Tracker;
use crate::arch::page_size;
use crate::capture::syscall::Source;
use crate::event::{Address, Contents, Doubt, Event, KeptMemory, MapEvent, Purpose, SharingEvent, Sink, SpaceId, Span};
use crate::host::pagemap::{Pagemap, Run};
use crate::host::snapshot::{self, Kept};

/// Where each shared anonymous page was first seen, by its frame. Where frames are hidden its address stands in, which is the
/// same in forks that have not moved it.
#[derive(Default)]
struct Lenders(FxHashMap<u64, (SpaceId, Address)>);

impl Lenders {
    /// Splits a run of the space's anonymous pages by who had them first and where, if another did.
    fn split(&mut self, space: SpaceId, pagemap: &Pagemap, run: &Span) -> Vec<(Span, Option<(SpaceId, Address)>)> {
        let mut parts = Vec::<(Span, Option<(SpaceId, Address)>)>::new();
        for (address, frame) in pagemap.shared_frames(run) {
            let key = frame.map(|frame| if frame == 0 { address } else { frame });
            let lender = key.map(|key| *self.0.entry(key).or_insert((space, address)));
            let lender = lender.filter(|&(first, _)| first != space);
            match parts.last_mut() {
                Some((part, start))
                    if part.end == address && lender == start.map(|(id, at)| (id, at + address - part.start)) =>
                {
                    part.end += page_size();
                }
                _ => parts.push((address..address + page_size(), lender)),
            }
        }
        parts
    }
}

/// Inaccessible mappings are mostly vast and empty, so they are read only if the others lack much of the process's memory.
fn resident_runs(thread: u32, pagemap: &Pagemap, spans: &[(Span, bool)]) -> Vec<Run> {
    const NOTABLE_BYTES: u64 = 1 << 20;
    let mut runs = Vec::new();
    spans.iter().filter(|(_, is_accessible)| *is_accessible).for_each(|(span, _)| pagemap.find(span, &mut runs));
    let anon_bytes: u64 = runs.iter().filter(|(_, anon)| *anon).map(|(run, _)| run.end - run.start).sum();
    let counts = procfs::process::Process::new(thread as i32).and_then(|process| process.statm());
    if counts
        .is_ok_and(|counts| counts.resident.saturating_sub(counts.shared) * page_size() > anon_bytes + NOTABLE_BYTES)
    {
        spans.iter().filter(|(_, is_accessible)| !is_accessible).for_each(|(span, _)| pagemap.find(span, &mut runs));
    }
    runs
}

impl Tracker {
    /// Reads the mappings of a space that has just been found, and probes it. Returns where its `[heap]` ends.
    pub fn describe(&mut self, id: u32, sink: &mut impl Sink) -> Option<Address> {
        let pid = self.spaces[&id].pid;
        let regions = snapshot::regions(pid).unwrap_or_else(|error| {
            sink.accept(0, Doubt::MappingsUnreadable(error.to_string().into()).for_process(pid));
            Vec::new()
        });
        let counted = regions.iter().filter(|region| region.may_be_resident());
        self.found
            .unread
            .push((id, counted.map(|region| (region.mapping.span.clone(), region.mapping.accessible)).collect()));
        let heap = regions.iter().filter(|region| region.mapping.purpose == Purpose::Allocator);
        let heap_end = heap.map(|region| region.mapping.span.end).max();
        let (thread, mut has_allocator) = (snapshot::live_thread(pid), false);
        for region in regions {
            has_allocator |= self.add_region(id, pid, thread, region, sink);
        }
        snapshot::locks(thread).into_iter().for_each(|lock| sink.accept(0, Event::Map(SpaceId(id), lock)));
        if self.heap && !has_allocator {
            sink.accept(0, Doubt::NoAllocator.for_process(pid));
        }
        heap_end
    }

    /// The same for every space, once the model has forgotten their mappings.
    pub fn describe_all(&mut self, sink: &mut impl Sink) {
        self.found.unread.clear();
        let live = self.processes.values().map(|process| process.space).filter(|id| self.spaces.contains_key(id));
        for id in FxHashSet::from_iter(live) {
            let (heap_end, pid) = (self.describe(id, sink), self.spaces[&id].pid);
            if let Some(address) = heap_end.or_else(|| snapshot::stat(snapshot::live_thread(pid))?.start_brk) {
                sink.accept(0, Event::Map(SpaceId(id), MapEvent::FoundBreak(address)));
            }
        }
    }

    /// Returns whether the region is an allocator's code.
    fn add_region(
        &mut self,
        id: u32,
        pid: u32,
        thread: u32,
        mut region: snapshot::Region,
        sink: &mut impl Sink,
    ) -> bool {
        if let Some(file) = region.hidden_file.take() {
            let Source { inode, huge_page, .. } = self.files.introduce(file, sink).source;
            region.mapping.huge_page = huge_page;
            region.mapping.contents = Some(Contents { inode, offset: region.offset });
        }
        if region.is_vdso() {
            self.add_kernel_code(id, region.mapping.span.clone(), sink);
        }
        let code_offset = region.code_offset();
        let (mapping, mut known) = self.files.existing(region, sink);
        let span = mapping.span.clone();
        sink.accept(0, Event::Map(SpaceId(id), MapEvent::Existing(mapping)));
        let Some((known, offset)) = known.as_mut().zip(code_offset) else { return false };
        let code = self.files.code(known, thread, &span, &mut self.stacks.unwinder.table, sink);
        if let Some(failure) = known.failure.take().filter(|_| self.heap) {
            sink.accept(0, failure.for_process(pid));
        }
        self.add_code(id, Some(code), span, offset, sink);
        self.probe_late(id, code, sink)
    }

    /// Reads the pages of all that have been described, with no record taken in between. A write that comes meanwhile is
    /// then either a copy that the model sees being made, or a page that two spaces were not found to share.
    ///
    /// With `adopts_files`, the shared memory that they keep becomes the tree's in full. It returns how much they share
    /// at addresses that tracer may not read.
    pub fn read_pages(&mut self, adopts_files: bool, sink: &mut impl Sink) -> u64 {
        let unread = std::mem::take(&mut self.found.unread).into_iter();
        let unread =
            Vec::from_iter(unread.filter_map(|(id, spans)| {
                Some((SpaceId(id), snapshot::live_thread(self.spaces.get(&id)?.pid), spans))
            }));
        let (mut lenders, mut hidden) = (Lenders::default(), Vec::new());
        for &(space, thread, ref spans) in &unread {
            let Some(pagemap) = Pagemap::open(thread) else {
                hidden.extend((unread.len() > 1).then_some(thread));
                continue;
            };
            for (run, anon) in resident_runs(thread, &pagemap, spans) {
                let parts =
                    if anon && unread.len() > 1 { lenders.split(space, &pagemap, &run) } else { vec![(run, None)] };
                for (span, lender) in parts {
                    let event = match lender {
                        Some((lender, from)) => Event::Sharing(SharingEvent::Borrowed { space, span, lender, from }),
                        None => Event::Map(space, MapEvent::Resident { span, anon }),
                    };
                    sink.accept(0, event);
                }
            }
        }
        let spaces = FxHashMap::from_iter(unread.iter().map(|&(space, thread, _)| (thread, space)));
        let threads = Vec::from_iter(unread.iter().map(|&(_, thread, _)| thread).filter(|_| adopts_files));
        let doubt = snapshot::kept_shmem(&threads, |kept| self.add_kept(spaces[&kept.thread], kept, sink));
        doubt.into_iter().for_each(|doubt| sink.accept(0, doubt.for_all()));
        let sum = snapshot::summed_proportions(hidden);
        sum.anon_bytes.saturating_sub(sum.own_anon_bytes)
    }

    fn add_kept(&mut self, space: SpaceId, kept: Kept, sink: &mut impl Sink) {
        if kept.is_hugetlb() {
            return sink.accept(0, Event::Sharing(SharingEvent::FoundHugetlb { bytes: kept.bytes }));
        }
        let inode = self.files.introduce(kept.file.clone(), sink).source.inode;
        let id = FxBuildHasher.hash_one(inode);
        self.known_files.follow(id, inode, kept.bytes);
        if self.kernel.lock().programs.errands.follow_file(kept.handle.as_raw_fd(), id).is_err() {
            sink.accept(0, Doubt::TooManyFiles.for_all());
        }
        let kept = KeptMemory { space, inode, bytes: kept.bytes, filled: kept.filled() };
        sink.accept(0, Event::Sharing(SharingEvent::Kept(kept)));
    }
}
