//! Kernels before 6.2, where a thread counts its faults by itself and adds them to the shared counters 64 at a time.
//!
//! No tracepoint follows a thread's own counts. What a fault has added is therefore read when the thread next faults,
//! leaves its CPU or hands its counts over.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;

use crate::fault;
use crate::kernel::{UserRegisters, add, at, current, field, read, repeat};
use crate::resident::{self, Origin};
use crate::tree::{self, Space, Thread};

/// A rise of this much more than the thread's own count is a huge page, which goes straight to the shared counter.
const HUGE_RISE_PAGES: i64 = 256;
/// The most that one fault adds to a thread's own count. More comes from a call that populates a range.
const FAULT_AROUND_PAGES: i64 = 16;

#[repr(C)]
pub struct Lag {
    /// The part of each of the thread's own counts that levels include.
    seen: [i64; 4],
    /// What it has handed over since its latest fault. It can be preempted before it has cleared its own count.
    handed: [i64; 4],
    /// Its latest fault, until pages have been counted for that.
    fault: Origin,
}

impl Lag {
    pub const NONE: Self = Self { seen: [0; 4], handed: [0; 4], fault: Origin::OTHER };
}

#[inline(always)]
fn own_count(index: usize) -> i64 {
    read::<i32>(at!(current(), task_own_counts) + 4 * index as u64).into()
}

#[raw_tracepoint]
pub fn lagging_page_fault(context: RawTracePointContext) {
    let Some(thread) = tree::member() else { return };
    thread.lag.handed = [0; 4];
    if !catch_up(thread) {
        return;
    }
    fault::note(thread, &context);
    thread.lag.fault = fault::origin::<true>(thread, UserRegisters::current());
    thread.pages_to_sample = thread.pages_to_sample.saturating_sub(1);
}

/// Otherwise a crowd of waiting threads would keep a page each, and add it when the peak is long over.
#[raw_tracepoint]
pub fn lagging_switch(_: RawTracePointContext) {
    // What a call populates is left to the handovers, which count it for that call.
    if let Some(thread) = tree::member().filter(|thread| thread.lag.fault.address != 0) {
        catch_up(thread);
    }
}

/// Sends what the thread's own counts have gained. During `exec` its address space is not followed yet, and it fails.
#[inline(always)]
fn catch_up(thread: &mut Thread) -> bool {
    let Some(space) = tree::space(thread.mm).filter(|space| space.mm == field!(current(), task_mm)) else {
        return false;
    };
    repeat(4, send_news, &mut (thread, space));
    true
}

extern "C" fn send_news(member: u64, (thread, space): &mut (&mut Thread, &mut Space)) -> u64 {
    let index = member as usize % 4;
    let count = own_count(index);
    let is_handed = count != 0 && count == thread.lag.handed[index];
    let news = if is_handed { 0 } else { count - set_seen(thread, space, index, count) };
    if news != 0 {
        resident::send_level(index as u8, space, &origin_of(news, thread));
    }
    0
}

/// The thread has changed a shared counter. Mistaking that for a handover only hides its own count for a moment.
#[inline(always)]
pub fn find_origin(thread: &mut Thread, space: &mut Space, member: u8) -> Origin {
    let index = usize::from(member) % 4;
    let rise = resident::counter_pages(member, space).wrapping_sub(space.counters[index].pages) as i64;
    let count = own_count(index);
    if rise < count + HUGE_RISE_PAGES {
        thread.lag.handed[index] = count;
        origin_of(count - set_seen(thread, space, index, 0), thread)
    } else if thread.is_in_fault(UserRegisters::current()) {
        thread.lag.fault
    } else {
        Origin::OTHER
    }
}

#[inline(always)]
fn origin_of(news: i64, thread: &mut Thread) -> Origin {
    let fault = if news > 0 { core::mem::replace(&mut thread.lag.fault, Origin::OTHER) } else { Origin::OTHER };
    if news <= FAULT_AROUND_PAGES { fault } else { Origin::OTHER }
}

/// Returns the earlier count.
#[inline(always)]
fn set_seen(thread: &mut Thread, space: &mut Space, index: usize, count: i64) -> i64 {
    let before = core::mem::replace(&mut thread.lag.seen[index], count);
    add(&mut space.counters[index].with_threads, (count - before) as u64);
    before
}
