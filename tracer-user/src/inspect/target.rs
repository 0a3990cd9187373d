//! A running process as a source of memory.
//!
//! It is read through `/proc/PID/mem`. `process_vm_readv` pins pages, for which the kernel copies each one that a fork shares.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result};

use super::memory::Source;
use super::pages::{PAGE, PageSet};
use super::survey::Layout;
use crate::arch::page_size;
use crate::event::{Address, Backing, Purpose};
use crate::host::courtesy::Courtesy;
use crate::host::file::open_regular;
use crate::host::pagemap::Pagemap;
use crate::host::root::Root;
use crate::host::snapshot::{self, Region};

/// The kernel holds the process's lock on its mappings while it looks at so much.
const SCAN_BYTES: u64 = 256 << 20;
/// A larger mapping is a reservation, whose holes cost nothing.
const MOST_SCANS: u64 = 1024;

pub struct Target<'a> {
    thread: u32,
    memory: File,
    pagemap: Pagemap,
    pub regions: Vec<Region>,
    courtesy: Option<&'a Courtesy>,
    /// The latest file, by the start of its mapping.
    file: RefCell<Option<(Address, Option<File>)>>,
}

impl<'a> Target<'a> {
    pub fn open(pid: u32, courtesy: Option<&'a Courtesy>) -> Result<Self> {
        let thread = snapshot::live_thread(pid);
        let memory = File::open(format!("/proc/{thread}/mem"))?;
        let pagemap = Pagemap::open(thread).context("it has ended")?;
        Ok(Self { thread, memory, pagemap, regions: snapshot::regions(pid)?, courtesy, file: RefCell::default() })
    }

    fn private(&self) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(|region| region.mapping.backing == Backing::Private && region.may_be_resident())
    }

    pub fn anonymous_pages(&self) -> PageSet {
        let (mut pages, mut runs) = (PageSet::default(), Vec::new());
        for span in self.private().map(|region| &region.mapping.span) {
            let step = SCAN_BYTES * (span.end - span.start).div_ceil(SCAN_BYTES * MOST_SCANS).max(1);
            for start in span.clone().step_by(step as usize) {
                self.courtesy.inspect(|courtesy| courtesy.make_way());
                self.pagemap.find(&(start..span.end.min(start + step)), &mut runs);
                runs.drain(..).filter(|(_, is_anonymous)| *is_anonymous).for_each(|(run, _)| pages.insert(&run));
            }
        }
        pages
    }

    pub fn layout(&self, program_break: Address) -> Layout {
        let mut layout = Layout::default();
        for Region { mapping, file, .. } in self.private() {
            let span = mapping.span.clone();
            match (file, mapping.purpose, layout.areas.last_mut()) {
                (Some(file), ..) if is_c_library(&file.path) => layout.data.insert(0, span),
                (Some(_), ..) => layout.data.push(span),
                (None, Purpose::MainStack, _) => layout.main_stack = span,
                (None, Purpose::Allocator, _) if layout.brk.is_empty() => {
                    layout.brk = program_break.clamp(span.start, span.end)..span.end
                }
                (None, Purpose::Allocator, _) => layout.brk.end = span.end,
                (None, _, Some(area)) if area.end == span.start => area.end = span.end,
                (None, ..) => layout.areas.push(span),
            }
        }
        layout
    }

    pub fn region_at(&self, at: Address) -> Option<&Region> {
        let region = self.regions.get(self.regions.partition_point(|region| region.mapping.span.end <= at));
        region.filter(|region| region.mapping.span.start <= at)
    }

    /// Only root may follow the first link. The second also leads to a program that has been deleted.
    pub fn open_file(&self, region: &Region) -> Option<File> {
        let (described, span, thread) = (region.file.as_ref()?, &region.mapping.span, self.thread);
        let is_it = |file: &File| file.metadata().is_ok_and(|found| found.ino() == described.inode);
        let mapped = open_regular(format!("/proc/{thread}/map_files/{:x}-{:x}", span.start, span.end)).ok();
        let program = || open_regular(format!("/proc/{thread}/exe")).ok().filter(is_it);
        mapped.or_else(program).or_else(|| Root::of(thread).ok()?.find(&described.path).ok().filter(is_it))
    }
}

fn is_c_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        ["libc.so", "libc-2."].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    })
}

impl Source for Target<'_> {
    /// It asks again what is resident: reading a page that has been swapped out since would bring it back.
    fn read_resident(&self, start: Address, into: &mut [u8]) -> usize {
        self.courtesy.inspect(|courtesy| courtesy.make_way());
        let (first, end) = (start - start % page_size(), start + into.len() as u64);
        let pages = self.pagemap.leading_pages(&(first..end.next_multiple_of(page_size()))) as u64;
        let wanted = &mut into[..end.min(first + pages * page_size()).saturating_sub(start) as usize];
        if pages == 0 { 0 } else { self.memory.read_at(wanted, start).unwrap_or(0) / PAGE as usize }
    }

    fn read_file(&self, start: Address, into: &mut [u8]) -> Option<()> {
        let (region, mut latest) = (self.region_at(start)?, self.file.borrow_mut());
        let first = region.mapping.span.start;
        latest.take_if(|(other, _)| *other != first);
        let file = latest.get_or_insert_with(|| (first, self.open_file(region))).1.as_ref()?;
        let length = file.read_at(into, region.offset.checked_add(start - first)?).ok()?;
        into[length..].fill(0);
        Some(())
    }
}
