//! Reading a tracee's memory a page at a time.

use tracer_ebpf::unwind::Memory;

use crate::arch::SMALLEST_PAGE;
use crate::event::Address;
use crate::launch::tracee::Tracee;

/// The page of a tracee's memory that was read last.
pub struct Window {
    tracee: Tracee,
    start: Option<Address>,
    bytes: [u8; SMALLEST_PAGE as usize],
}

impl Window {
    pub fn new(tracee: Tracee) -> Self {
        Self { tracee, start: None, bytes: [0; _] }
    }
}

impl Memory for Window {
    fn word(&mut self, address: Address) -> Option<u64> {
        let start = address - address % SMALLEST_PAGE;
        if self.start != Some(start) {
            self.start = self.tracee.read(start, &mut self.bytes).map(|()| start);
        }
        Some(u64::from_le_bytes(*self.bytes[(address - self.start?) as usize..].first_chunk()?))
    }
}
