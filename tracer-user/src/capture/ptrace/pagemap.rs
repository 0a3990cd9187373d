//! Which pages of an address space are resident, from `/proc/PID/pagemap`.
//!
//! The kernel merges neighbouring mappings, so its totals for each cannot tell one call's pages from another's.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rangemap::RangeMap;
use zerocopy::IntoBytes;

use crate::capture::is_switched_off;
use crate::event::{Address, PAGE, Span};

/// Resident pages in a row, and whether they are anonymous.
type Run = (Span, bool);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Absent,
    Backed,
    Anon,
}

/// The accessible addresses as the model knows them, so that a scan skips what it has found before.
#[derive(Default)]
pub struct Residency(RangeMap<Address, State>);

impl Residency {
    /// A child keeps the anonymous pages, which stay `[inherited]` because they are never reported for it.
    pub fn fork(&self) -> Self {
        let inherited = |state| if state == State::Anon { State::Anon } else { State::Absent };
        Self(self.0.iter().map(|(span, &state)| (span.clone(), inherited(state))).collect())
    }

    pub fn close(&mut self, span: &Span) {
        if !span.is_empty() {
            self.0.remove(span.clone());
        }
    }

    /// The span is accessible, and keeps any pages that it has.
    pub fn open(&mut self, span: &Span) {
        for gap in self.0.gaps(span).collect::<Vec<_>>() {
            self.0.insert(gap, State::Absent);
        }
    }

    pub fn empty(&mut self, span: &Span) {
        self.close(span);
        self.open(span);
    }

    /// The pages that have come since the last scan. If under `anon_bytes` are anonymous, file pages were written to.
    pub fn scan(&mut self, thread: u32, anon_bytes: u64) -> Vec<Run> {
        let Ok(pagemap) = File::open(format!("/proc/{thread}/pagemap")) else { return Vec::new() };
        let runs_in = |wanted: State| {
            let mut runs = Vec::new();
            for (span, _) in self.0.iter().filter(|&(_, &state)| state == wanted) {
                ask_for_runs(&pagemap, span, &mut runs).or_else(|| read_entries(&pagemap, span, &mut runs));
            }
            runs
        };
        let mut runs = runs_in(State::Absent);
        if runs.iter().filter(|(_, anon)| *anon).map(|(span, _)| span.end - span.start).sum::<u64>() < anon_bytes {
            runs.extend(runs_in(State::Backed).into_iter().filter(|(_, anon)| *anon));
        }
        self.0.extend(runs.iter().map(|(span, anon)| (span.clone(), if *anon { State::Anon } else { State::Backed })));
        runs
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
    static SWITCHED_OFF: LazyLock<bool> = LazyLock::new(|| is_switched_off("pagemap-scan"));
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

/// Reads one entry for each page. Holes cost as much as pages do, so it gives up on a span after a very long one.
fn read_entries(pagemap: &File, span: &Span, runs: &mut Vec<Run>) -> Option<()> {
    const IS_PRESENT: u64 = 1 << 63;
    const IS_FILE: u64 = 1 << 61;
    const BATCH_PAGES: u64 = 4096;
    const LONGEST_HOLE: u64 = 8 << 30;
    let mut hole_start = span.start;
    for start in span.clone().step_by((BATCH_PAGES * PAGE) as usize) {
        let mut entries = vec![0u64; BATCH_PAGES.min((span.end - start) / PAGE) as usize];
        pagemap.read_exact_at(entries.as_mut_bytes(), start / PAGE * 8).ok()?;
        let pages = (start..).step_by(PAGE as usize).zip(entries);
        for (address, entry) in pages.filter(|(_, entry)| entry & IS_PRESENT != 0) {
            let anon = entry & IS_FILE == 0;
            hole_start = address + PAGE;
            match runs.last_mut() {
                Some((run, same)) if run.end == address && *same == anon => run.end += PAGE,
                _ => runs.push((address..address + PAGE, anon)),
            }
        }
        if start > hole_start + LONGEST_HOLE {
            break;
        }
    }
    Some(())
}
