//! Buffers too large for the BPF stack, and copying the target's memory through them.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::record::{Bytes, File, Stack, kind};
use tracer_ebpf::state::SCRATCH_PER_CPU;
use tracer_ebpf::unwind::{MAX_FRAMES, Memory};

use crate::kernel::{PAGE, cpu, entry, load, read_user, repeat, swap};
use crate::{python, ring, rules};

pub const PATH_BYTES: usize = 4096;
pub const NAME_BYTES: usize = 256;

/// A piece of the target's memory, laid out as a record.
#[repr(C)]
pub struct Window {
    /// Where the stack that is being walked probably ends.
    pub top: u64,
    length: u64,
    record: Bytes,
    data: [u8; PAGE as usize + 8],
}

/// The state of loops lives here and not on the stack: the verifier does not track it, so it converges at once.
#[repr(C)]
pub struct Scratch {
    busy: u64,
    pub cursor: u64,
    pub limit: u64,
    pub salt: u64,
    pub depth: u64,
    pub round: u64,
    pub mount: u64,
    pub recent_rules: rules::Recent,
    pub window: Window,
    pub stack: Stack,
    pub frames: [u64; MAX_FRAMES],
    pub python: python::Walk,
    pub file: File,
    pub path: [u8; PATH_BYTES + NAME_BYTES],
}

#[map]
static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);

/// Runs `work` with a buffer that nothing else uses, unless all of this CPU's are taken.
#[inline(always)]
pub fn with<R>(work: impl FnOnce(&mut Scratch) -> R) -> Option<R> {
    let scratch = claim()?;
    let result = work(scratch);
    // SAFETY: a reference is valid to write. On x86 a plain store releases the `swap` in `claim`.
    unsafe { core::ptr::write_volatile(&mut scratch.busy, 0) };
    Some(result)
}

#[inline(never)]
fn claim() -> Option<&'static mut Scratch> {
    let first = cpu() * SCRATCH_PER_CPU;
    let mut index = 0;
    while index < SCRATCH_PER_CPU && swap(&mut entry(SCRATCH.get_ptr_mut(first + index))?.busy, 1) != 0 {
        index += 1;
    }
    if index == SCRATCH_PER_CPU { None } else { entry(SCRATCH.get_ptr_mut(first + index)) }
}

impl Window {
    /// Starting a read costs as much as copying a kilobyte, so a walk reads what it is likely to need, within these.
    const WALK_BYTES: (u64, u64) = (512, 1536);

    #[inline(always)]
    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// The word at `address`, if the window has it.
    #[inline(always)]
    pub fn held_word(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.record.address);
        // SAFETY: the mask keeps an aligned word inside `data`.
        (offset < self.length)
            .then(|| unsafe { self.data.as_ptr().add((offset & (PAGE - 8)) as usize).cast::<u64>().read() })
    }

    /// Reads at most `wanted` bytes, and never past the end of a page.
    #[inline(always)]
    fn fill(&mut self, address: u64, wanted: u64) -> bool {
        self.record.address = address;
        self.length = wanted.min(PAGE - address % PAGE);
        let length = self.bounded_length();
        read_user(&mut self.data[..length as usize], address)
    }

    #[inline(always)]
    fn bounded_length(&self) -> u64 {
        (load(&self.length).wrapping_sub(1) & (PAGE - 1)) + 1
    }
}

impl Memory for Window {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        if address.wrapping_sub(self.record.address) >= self.length {
            // A frame's saved registers lie just below its return address.
            let start = address - (address % PAGE).min(56 + address % 8);
            if !self.fill(start, self.top.wrapping_sub(start).clamp(Self::WALK_BYTES.0, Self::WALK_BYTES.1) & !7) {
                self.clear();
            }
        }
        self.held_word(address)
    }
}

impl Scratch {
    /// Sends the readable pages from `start` to `end` of the current task's memory.
    #[inline(always)]
    pub fn send_memory(&mut self, thread: u64, start: u64, end: u64) {
        self.window.record.header = ring::header(kind::BYTES, 0, 0);
        self.window.record.thread = thread;
        (self.cursor, self.limit) = (start, end);
        repeat(128, send_page, &mut &mut *self);
        self.window.clear();
    }
}

extern "C" fn send_page(_: u64, scratch: &mut &mut Scratch) -> u64 {
    if scratch.cursor >= scratch.limit {
        return 1;
    }
    let readable = scratch.window.fill(scratch.cursor, scratch.limit - scratch.cursor);
    scratch.cursor += scratch.window.length;
    u64::from(readable && !ring::send_with(&scratch.window.record, scratch.window.bounded_length(), false))
}
