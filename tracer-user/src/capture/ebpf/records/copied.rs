//! Pieces of a target's memory that BPF has sent.

use tracer_ebpf::unwind::Memory;

use crate::event::Address;

/// It is taken whole by the record that it belongs to.
#[derive(Default)]
pub struct Copied {
    bytes: Vec<u8>,
    /// The address of each unbroken run, and where it starts in `bytes`.
    runs: Vec<(Address, usize)>,
}

impl Copied {
    pub fn add(&mut self, address: Address, bytes: &[u8]) {
        if self
            .runs
            .last()
            .is_none_or(|&(start, first)| start.wrapping_add((self.bytes.len() - first) as u64) != address)
        {
            self.runs.push((address, self.bytes.len()));
        }
        self.bytes.extend_from_slice(bytes);
    }

    pub fn last_run(&self) -> &[u8] {
        &self.bytes[self.runs.last().map_or(0, |&(_, first)| first)..]
    }

    /// The longest stretch that is there from `address` on.
    pub fn from(&self, address: Address) -> &[u8] {
        let ends = self.runs.iter().skip(1).map(|&(_, first)| first).chain([self.bytes.len()]);
        let stretches =
            self.runs.iter().zip(ends).filter_map(|(&(start, first), end)| {
                self.bytes[first..end].get(address.checked_sub(start)? as usize..)
            });
        stretches.max_by_key(|stretch| stretch.len()).unwrap_or_default()
    }
}

impl Memory for Copied {
    fn word(&mut self, address: Address) -> Option<u64> {
        self.from(address).first_chunk().copied().map(u64::from_le_bytes)
    }
}
