//! Joining a thread's faults into [runs](tracer_ebpf::record::run), which need no record for each page.
//!
//! Peaks stay exact, since the record of whatever lowers a level shows how far every run had come by then.

use tracer_ebpf::hash::mix;
use tracer_ebpf::record::run::{COUNTS, MOST_PAGES, count, with_count};
use tracer_ebpf::record::{Level, counter};

use super::level::{self, Origin};
use super::space::Space;
use super::thread::Run;
use crate::base::kernel::{cpu, page_size};
use crate::base::ring::RUNS;

/// What the faults of one run have in common.
#[inline(always)]
fn likeness(origin: Origin, is_charged: bool) -> u64 {
    mix(origin.stack, origin.cause << 1 | u64::from(is_charged))
}

/// Adds 1 to the run's count, unless another thread has taken that over since it was `expected`.
#[inline(always)]
fn advance(run: &Run, index: u32, expected: u16) -> bool {
    let (counts, next) = (RUNS.get(), expected.wrapping_add(1));
    let is_done = count(counts, index) == expected && RUNS.change(counts, with_count(counts, index, next));
    run.place.set(if is_done { (index + 1) << 16 | u32::from(next) } else { 0 });
    is_done
}

/// Returns whether the fault, which has changed the anonymous counter, has become the next page of the thread's run.
#[inline(always)]
pub fn extend(run: &Run, space: &Space, origin: Origin, is_charged: bool) -> bool {
    let (page, place, level) = (origin.address / page_size(), run.place.get(), run.level.get() + 1);
    let is_next = page == run.next_page.get() && !page.is_multiple_of(MOST_PAGES) && place != 0;
    let is_joined = is_next
        && likeness(origin, is_charged) == run.likeness.get()
        && super::counter::has_come_to(counter::ANON, space, level)
        && advance(run, (place >> 16) - 1, place as u16);
    if is_joined {
        run.next_page.set(page + 1);
        run.level.set(level);
        level::note(counter::ANON, space, level);
    }
    is_joined
}

/// Has the record of an anonymous fault open a run, if it is on the page after the thread's last.
///
/// The record has its place in the ring already, so any other that shows the new count comes after it.
#[inline(always)]
pub fn open(run: &Run, origin: Origin, record: Level) -> Level {
    let (page, index) = (origin.address / page_size(), cpu() % COUNTS);
    run.place.set(0);
    run.level.set(record.pages);
    run.likeness.set(likeness(origin, record.is_charged != 0));
    let opens = run.next_page.replace(page + 1) == page && advance(run, index, count(record.header.runs, index));
    Level { opens: if opens { index as u8 + 1 } else { 0 }, ..record }
}
