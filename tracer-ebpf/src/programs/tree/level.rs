//! Sending the resident levels of an address space.

use tracer_ebpf::record::{Header, Level, cause, class, counter, kind};

use super::space::Space;
use super::thread::Thread;
use crate::base::kernel::{field, now, page_size, repeat, setting};
use crate::base::ring;
use crate::base::shared::unknown_zero;
use crate::base::totals::{HIGHEST_PAGES, HUGETLB_SEEN};

/// Why a level changed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Origin {
    pub cause: u64,
    pub address: u64,
    pub stack: u64,
}

impl Origin {
    pub const OTHER: Self = Self::of(cause::OTHER);

    pub const fn of(cause: u16) -> Self {
        Self { cause: cause as u64, address: 0, stack: 0 }
    }

    /// The thread's latest.
    #[inline(always)]
    pub fn of_fault(thread: &Thread) -> Self {
        let cause = if thread.is_in_allocator() { cause::FAULT_IN_ALLOCATOR } else { cause::FAULT };
        Self { cause: cause.into(), address: thread.fault.get(), stack: thread.fault_stack.get() }
    }

    /// Otherwise [`Self::OTHER`]. The verifier cannot tell which, and so checks what follows once.
    #[inline(always)]
    pub fn only_if(self, holds: bool) -> Self {
        let mask = unknown_zero().wrapping_sub(holds.into());
        Self { cause: self.cause & mask, address: self.address & mask, stack: self.stack & mask }
    }
}

#[inline(always)]
fn record(header: Header, mm: u64, Origin { cause, address, stack }: Origin, pages: u64) -> Level {
    let (cause, page_table_pages) = (cause as u16, (field!(mm, mm_page_tables) / page_size()) as u32);
    Level { header, cause, is_charged: 0, opens: 0, page_table_pages, time: now(), pages, address, stack }
}

/// Sends one counter, in a record that `finish` may add to. Returns by how many pages it rose, and whether it was sent.
#[inline(always)]
pub fn send(member: u8, space: &Space, origin: Origin, finish: impl FnOnce(Level) -> Level) -> (u64, bool) {
    let mut level = 0;
    let is_sent = ring::send(class::LEVELS, kind::LEVEL, member, space.id(), |header| {
        level = super::counter::pages(member, space);
        finish(record(header, space.mm.get(), origin, level))
    });
    if !is_sent {
        level = super::counter::pages(member, space);
    }
    (note(member, space, level), is_sent)
}

/// Returns by how many pages the counter rose.
#[inline(always)]
pub fn note(member: u8, space: &Space, level: u64) -> u64 {
    let highest = &HIGHEST_PAGES[usize::from(member) % 4];
    if level > highest.get() {
        highest.set(level);
    }
    level.saturating_sub(space.counter(member).pages.replace(level))
}

/// For a change that no fault of the space's own threads has made.
#[inline(always)]
pub fn send_alone(member: u8, space: &Space, cause: u16) {
    ring::send(class::LEVELS, kind::LEVEL, member, space.id(), |header| {
        let level = super::counter::pages(member, space);
        note(member, space, level);
        record(header, space.mm.get(), Origin::of(cause), level)
    });
}

extern "C" fn send_afresh(member: u64, &mut (space, cause): &mut (&Space, u64)) -> u64 {
    space.counter(member as u8).forget();
    send_alone(member as u8 % 4, space, cause as u16);
    0
}

/// Sends every counter: with `cause::START` for a new space, or with `cause::OTHER` after a loss.
#[inline(always)]
pub fn send_all(space: &Space, cause: u16) {
    repeat(4, send_afresh, &mut (space, u64::from(cause)));
    if setting!(layout.mm_hugetlb) != 0 && field!(space.mm.get(), mm_hugetlb) != 0 {
        HUGETLB_SEEN.set(1);
    }
    send_hugetlb(space.mm.get(), space.id(), 0);
}

/// No tracepoint follows the hugetlb count, so once the tree uses such pages it is read at each fault and call.
#[inline(always)]
pub fn send_hugetlb(mm: u64, space: u32, address: u64) {
    if setting!(layout.mm_hugetlb) == 0 || HUGETLB_SEEN.get() == 0 {
        return;
    }
    let origin = Origin { address, ..Origin::of(if address == 0 { cause::OTHER } else { cause::FAULT }) };
    ring::send(class::LEVELS, kind::LEVEL, counter::HUGETLB, space, |header| {
        record(header, mm, origin, field!(mm, mm_hugetlb))
    });
}
