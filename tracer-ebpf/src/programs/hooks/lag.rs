//! Kernels before 6.2, where a thread counts its faults by itself and adds them to the shared counters 64 at a time.
//!
//! No tracepoint follows a thread's own counts. What a fault has added is therefore read when the thread next faults,
//! makes a call that is traced, leaves its CPU or hands its counts over.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::record::counter::ANON;

use crate::base::kernel::{at, current, field, read, repeat, setting};
use crate::base::shared::Word;
use crate::tree::counter;
use crate::tree::level::{self, Origin};
use crate::tree::space::{self, Space};
use crate::tree::thread::{self, Thread};

/// A rise of this much more than the thread's own count is a huge page, which goes straight to the shared counter.
const HUGE_RISE_PAGES: i64 = 256;
/// The most that one fault adds to a thread's own count. More comes from a call that populates a range.
const FAULT_AROUND_PAGES: i64 = 16;

#[inline(always)]
fn own_count(index: usize) -> i64 {
    read::<i32>(at!(current(), task_own_counts) + 4 * index as u64).into()
}

#[inline(always)]
fn latest_fault(thread: &Thread) -> Origin {
    let [cause, address, stack] = thread.lag.fault.each_ref().map(Word::get);
    Origin { cause, address, stack }
}

#[inline(always)]
fn set_latest_fault(thread: &Thread, origin: Origin) {
    let [cause, address, stack] = &thread.lag.fault;
    cause.set(origin.cause);
    address.set(origin.address);
    stack.set(origin.stack);
}

/// Counts the previous fault's pages. It fails during `exec`.
#[inline(always)]
pub fn before_fault(thread: &Thread) -> bool {
    thread.lag.handed.iter().for_each(|count| count.set(0));
    catch_up(thread)
}

/// Whether the fault that is ending has added an anonymous page to the thread's own count.
#[inline(always)]
pub fn has_new_page(thread: &Thread) -> bool {
    let index = usize::from(ANON);
    setting!(layout.task_own_counts) != 0 && own_count(index) > thread.lag.seen[index].get() as i64
}

/// What the thread counts next belongs to the fault that has just been noted.
#[inline(always)]
pub fn await_count(thread: &Thread) {
    set_latest_fault(thread, Origin::of_fault(thread));
    thread.count_touched(1);
}

/// Comes before the event of a call. Otherwise a peak that the latest fault has made would be placed after a `free`, and
/// a call that populates a range would leave up to 64 faults uncounted.
#[inline(always)]
pub fn at_call(thread: &Thread, may_populate: bool) {
    if setting!(layout.task_own_counts) != 0 && (may_populate || latest_fault(thread).address != 0) {
        finish_faults(thread);
    }
}

#[inline(never)]
fn finish_faults(thread: &Thread) {
    catch_up(thread);
    set_latest_fault(thread, Origin::OTHER);
}

/// Otherwise a crowd of waiting threads would keep a page each, and add it when the peak is long over.
#[raw_tracepoint]
pub fn lagging_switch(_: RawTracePointContext) {
    // What a call populates is left to the handovers, which count it for that call.
    if let Some(thread) = thread::member().filter(|thread| latest_fault(thread).address != 0) {
        catch_up(thread);
    }
}

/// Sends what the thread's own counts have gained. During `exec` its address space is not followed yet, and it fails.
#[inline(always)]
fn catch_up(thread: &Thread) -> bool {
    let Some(space) = space::of(thread.mm.get()).filter(|space| space.mm.get() == field!(current(), task_mm)) else {
        return false;
    };
    repeat(4, send_news, &mut (thread, space));
    true
}

extern "C" fn send_news(member: u64, (thread, space): &mut (&Thread, &Space)) -> u64 {
    let index = member as usize % 4;
    let count = own_count(index);
    let is_handed = count != 0 && count == thread.lag.handed[index].get();
    let news = if is_handed { 0 } else { count - set_seen(thread, space, index, count) };
    if news != 0 {
        let origin = origin_of(news, thread);
        let (rise, _) = level::send(index as u8, space, origin, |record| record);
        if origin.address == 0 {
            thread.count_populated(index as u8, rise as u32);
        }
    }
    0
}

/// The thread has changed a shared counter. Mistaking that for a handover only hides its own count for a moment.
#[inline(always)]
pub fn find_origin(thread: &Thread, space: &Space, member: u8, syscall: i64) -> Origin {
    let index = usize::from(member) % 4;
    let rise = counter::pages(member, space).wrapping_sub(space.counter(member).pages.get()) as i64;
    let count = own_count(index);
    if rise < count + HUGE_RISE_PAGES {
        thread.lag.handed[index].set(count);
        origin_of(count - set_seen(thread, space, index, 0), thread)
    } else if thread.is_in_fault(syscall) {
        latest_fault(thread)
    } else {
        Origin::OTHER
    }
}

#[inline(always)]
fn origin_of(news: i64, thread: &Thread) -> Origin {
    if news <= 0 {
        return Origin::OTHER;
    }
    let fault = latest_fault(thread);
    set_latest_fault(thread, Origin::OTHER);
    if news <= FAULT_AROUND_PAGES { fault } else { Origin::OTHER }
}

/// Returns the earlier count. A heap probe can be preempted in here, and the switch then comes here too.
#[inline(always)]
fn set_seen(thread: &Thread, space: &Space, index: usize, count: i64) -> i64 {
    let before = thread.lag.seen[index].swap(count as u64) as i64;
    space.counter(index as u8).with_threads.add((count - before) as u64);
    before
}
