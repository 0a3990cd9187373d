//! Which pages of a running process are resident, from `/proc/PID/pagemap`.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use zerocopy::IntoBytes;

use super::switch::Switch;
use crate::arch::page_size;
use crate::event::{Address, Span};

const IS_PRESENT: u64 = 1 << 63;
const BATCH_PAGES: u64 = 4096;

/// Resident pages in a row, and whether they are anonymous.
pub type Run = (Span, bool);

pub struct Pagemap(File);

impl Pagemap {
    pub fn open(thread: u32) -> Option<Self> {
        File::open(format!("/proc/{thread}/pagemap")).map(Self).ok()
    }

    /// Adds the runs in `span` to `runs`.
    pub fn find(&self, span: &Span, runs: &mut Vec<Run>) {
        ask_for_runs(&self.0, span, runs).or_else(|| read_runs(&self.0, span, runs));
    }

    /// How many pages of a short span are resident, up to the first that is not.
    pub fn leading_pages(&self, span: &Span) -> usize {
        entries(&self.0, span.start, span).map_or(0, |all| all.take_while(|(_, entry)| entry & IS_PRESENT != 0).count())
    }

    /// For each page of a run, its frame if other mappings have it too. Without `CAP_SYS_ADMIN` every frame is 0.
    pub fn shared_frames(&self, run: &Span) -> impl Iterator<Item = (Address, Option<u64>)> {
        const IS_EXCLUSIVE: u64 = 1 << 56;
        const FRAME: u64 = (1 << 55) - 1;
        let batches =
            run.clone().step_by((BATCH_PAGES * page_size()) as usize).map_while(|start| entries(&self.0, start, run));
        let present = batches.flatten().filter(|(_, entry)| entry & IS_PRESENT != 0);
        present.map(|(address, entry)| (address, (entry & IS_EXCLUSIVE == 0).then_some(entry & FRAME)))
    }
}

/// `struct pm_scan_arg`
#[derive(Default)]
#[repr(C)]
struct ScanRequest {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    regions: u64,
    most_regions: u64,
    most_pages: u64,
    inverted: u64,
    all_of: u64,
    any_of: u64,
    returned: u64,
}

/// `PAGEMAP_SCAN`, from Linux 6.7 on, skips holes and tells the zero page from a real one.
fn ask_for_runs(pagemap: &File, span: &Span, runs: &mut Vec<Run>) -> Option<()> {
    const PAGEMAP_SCAN: u32 = 0xc060_6610;
    const IS_FILE: u64 = 1 << 2;
    const IS_PRESENT: u64 = 1 << 3;
    const IS_ZERO_PAGE: u64 = 1 << 5;
    static SWITCHED_OFF: LazyLock<bool> = LazyLock::new(|| Switch::PagemapScan.is_off());
    if *SWITCHED_OFF {
        return None;
    }
    let (mut regions, mut start) = ([[0u64; 3]; 128], span.start);
    while start < span.end {
        let mut request = ScanRequest {
            size: size_of::<ScanRequest>() as u64,
            start,
            end: span.end,
            regions: regions.as_mut_ptr() as u64,
            most_regions: regions.len() as u64,
            inverted: IS_ZERO_PAGE,
            all_of: IS_PRESENT | IS_ZERO_PAGE,
            returned: IS_PRESENT | IS_FILE,
            ..ScanRequest::default()
        };
        // SAFETY: the kernel writes to the request, and to as many regions as the request says there are.
        let found =
            usize::try_from(unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &mut request) }).ok()?;
        runs.extend(regions[..found].iter().map(|&[start, end, kinds]| (start..end, kinds & IS_FILE == 0)));
        start = if found < regions.len() { span.end } else { request.walk_end };
    }
    Some(())
}

/// A batch of the entries in `span`, each with its address.
fn entries(pagemap: &File, start: Address, span: &Span) -> Option<impl Iterator<Item = (Address, u64)> + use<>> {
    let mut entries = vec![0u64; BATCH_PAGES.min((span.end - start) / page_size()) as usize];
    pagemap.read_exact_at(entries.as_mut_bytes(), start / page_size() * 8).ok()?;
    Some((start..).step_by(page_size() as usize).zip(entries))
}

/// Reads one entry for each page. Holes cost as much as pages do, so it gives up on a span after a very long one.
fn read_runs(pagemap: &File, span: &Span, runs: &mut Vec<Run>) -> Option<()> {
    const IS_FILE: u64 = 1 << 61;
    const LONGEST_HOLE: u64 = 8 << 30;
    let mut hole_start = span.start;
    for start in span.clone().step_by((BATCH_PAGES * page_size()) as usize) {
        for (address, entry) in entries(pagemap, start, span)?.filter(|(_, entry)| entry & IS_PRESENT != 0) {
            let anon = entry & IS_FILE == 0;
            hole_start = address + page_size();
            match runs.last_mut() {
                Some((run, same)) if run.end == address && *same == anon => run.end += page_size(),
                _ => runs.push((address..address + page_size(), anon)),
            }
        }
        if start > hole_start + LONGEST_HOLE {
            break;
        }
    }
    Some(())
}
