//! A piece of the target's memory: to walk its stack through, or to send.

use tracer_ebpf::arch::PAGE_SIZES;
use tracer_ebpf::record::{Bytes, kind};
use tracer_ebpf::unwind::Memory;

use super::failure::{self, Failure};
use super::kernel::{load, read_user, repeat};
use super::ring::{self, Long};

/// Starting a read costs as much as copying a kilobyte, so a walk reads what it is likely to need, within these.
const WALK_BYTES: (u64, u64) = (512, 1536);
/// A read of up to this much, from such a boundary, stays in one page.
const PAGE: u64 = PAGE_SIZES[0];
const MAX_SENT_PAGES: u32 = 128;

#[repr(C)]
pub struct Window {
    /// Where the stack that is being walked probably ends.
    pub top: u64,
    length: u64,
    /// What is still to be sent.
    next: u64,
    end: u64,
    record: Long<Bytes, [u8; PAGE as usize + 8]>,
}

impl Window {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// The word at `address`, if the window has it.
    #[inline(always)]
    pub fn held_word(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.record.head.address);
        // SAFETY: the mask keeps an aligned word inside the tail.
        (offset < self.length)
            .then(|| unsafe { self.record.tail.as_ptr().add((offset & (PAGE - 8)) as usize).cast::<u64>().read() })
    }

    /// Sends the readable pages from `start` to `end` of the current task's memory.
    #[inline(always)]
    pub fn send(&mut self, thread: u64, start: u64, end: u64) {
        (self.record.head.header, self.record.head.thread) = (ring::header(kind::BYTES, 0, 0), thread);
        (self.next, self.end) = (start, end);
        repeat(MAX_SENT_PAGES, send_page, &mut &mut *self);
        self.clear();
    }

    /// Reads at most `wanted` bytes, and never past the end of a page.
    #[inline(always)]
    fn fill(&mut self, address: u64, wanted: u64) -> bool {
        self.record.head.address = address;
        self.length = wanted.min(PAGE - address % PAGE);
        let length = self.bounded_length();
        read_user(&mut self.record.tail[..length as usize], address)
    }

    #[inline(always)]
    fn bounded_length(&self) -> u64 {
        (load(&self.length).wrapping_sub(1) & (PAGE - 1)) + 1
    }
}

impl Memory for Window {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        if address.wrapping_sub(self.record.head.address) >= self.length {
            // A frame's saved registers lie just below its return address.
            let start = address - (address % PAGE).min(56 + address % 8);
            if !self.fill(start, self.top.wrapping_sub(start).clamp(WALK_BYTES.0, WALK_BYTES.1) & !7) {
                self.clear();
            }
        }
        self.held_word(address)
    }
}

extern "C" fn send_page(_: u64, window: &mut &mut Window) -> u64 {
    if window.next >= window.end {
        return 1;
    }
    let readable = failure::unless(window.fill(window.next, window.end - window.next), Failure::MemoryUnreadable);
    window.next += window.length;
    u64::from(readable && !failure::unless(window.record.send(window.bounded_length(), false), Failure::MemoryNotSent))
}
