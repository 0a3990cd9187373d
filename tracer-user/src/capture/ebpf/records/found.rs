//! Reading from `/proc` what the processes that `adopt` has found came with: their mappings, and then their pages.

use std::hash::BuildHasher;
use std::os::fd::AsRawFd;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tracer_ebpf::hash::mix;

use super::Tracker;
use crate::arch::PAGE;
use crate::capture::syscall::Source;
use crate::event::{Contents, Doubt, Event, KeptMemory, MapEvent, SharingEvent, Sink, SpaceId, Span};
use crate::host::pagemap::Pagemap;
use crate::host::snapshot::{self, Kept};

/// The first address space that had each shared anonymous page. Forks have a page at the same address, which is all that
/// tells it where frames are hidden.
#[derive(Default)]
struct Lenders(FxHashMap<u64, SpaceId>);

impl Lenders {
    /// Splits a run of the space's anonymous pages by who had them first, if another did.
    fn split(&mut self, space: SpaceId, pagemap: &Pagemap, run: &Span) -> Vec<(Span, Option<SpaceId>)> {
        let mut parts = Vec::<(Span, _)>::new();
        for (address, frame) in pagemap.shared_frames(run) {
            let first = frame.map(|frame| *self.0.entry(mix(mix(address, 0), frame)).or_insert(space));
            let lender = first.filter(|&first| first != space);
            match parts.last_mut() {
                Some((part, same)) if part.end == address && *same == lender => part.end += PAGE,
                _ => parts.push((address..address + PAGE, lender)),
            }
        }
        parts
    }
}

impl Tracker {
    /// Reads the mappings of a space that has just been found, and probes it.
    pub fn describe(&mut self, id: u32, sink: &mut impl Sink) {
        let pid = self.spaces[&id].pid;
        let regions = snapshot::regions(pid).unwrap_or_else(|error| {
            sink.accept(0, Doubt::MappingsUnreadable(error.to_string().into()).for_process(pid));
            Vec::new()
        });
        let counted = regions.iter().filter(|region| region.may_be_resident());
        self.found.unread.push((id, counted.map(|region| region.mapping.span.clone()).collect()));
        let (thread, mut has_allocator) = (snapshot::live_thread(pid), false);
        for region in regions {
            has_allocator |= self.add_region(id, pid, thread, region, sink);
        }
        snapshot::locks(thread).into_iter().for_each(|lock| sink.accept(0, Event::Map(SpaceId(id), lock)));
        if self.heap && !has_allocator {
            sink.accept(0, Doubt::NoAllocator.for_process(pid));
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
    /// It returns how much they share at addresses that tracer may not read.
    pub fn read_pages(&mut self, sink: &mut impl Sink) -> u64 {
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
            let mut runs = Vec::new();
            spans.iter().for_each(|span| pagemap.find(span, &mut runs));
            for (run, anon) in runs {
                let parts =
                    if anon && unread.len() > 1 { lenders.split(space, &pagemap, &run) } else { vec![(run, None)] };
                for (span, lender) in parts {
                    let event = match lender {
                        Some(lender) => Event::Sharing(SharingEvent::Borrowed { space, span, lender }),
                        None => Event::Map(space, MapEvent::Resident { span, anon }),
                    };
                    sink.accept(0, event);
                }
            }
        }
        let spaces = FxHashMap::from_iter(unread.iter().map(|&(space, thread, _)| (thread, space)));
        let threads = Vec::from_iter(unread.iter().map(|&(_, thread, _)| thread));
        let doubt = snapshot::kept_shmem(&threads, |kept| self.add_kept(spaces[&kept.thread], kept, sink));
        doubt.into_iter().for_each(|doubt| sink.accept(0, doubt.for_all()));
        let sum = snapshot::summed_proportions(hidden);
        sum.anon_bytes.saturating_sub(sum.own_anon_bytes)
    }

    fn add_kept(&mut self, space: SpaceId, kept: Kept, sink: &mut impl Sink) {
        if kept.is_hugetlb() {
            return sink.accept(0, Event::Sharing(SharingEvent::FoundHugetlb { bytes: kept.bytes }));
        }
        let known = self.files.introduce(kept.file.clone(), sink);
        let inode = known.source.inode;
        let id = FxBuildHasher.hash_one(inode);
        self.known_files.insert(id, known);
        if self.kernel.lock().programs.errands.follow_file(kept.handle.as_raw_fd(), id).is_err() {
            sink.accept(0, Doubt::TooManyFiles.for_all());
        }
        let kept = KeptMemory { space, inode, bytes: kept.bytes, filled: kept.filled() };
        sink.accept(0, Event::Sharing(SharingEvent::Kept(kept)));
    }
}
