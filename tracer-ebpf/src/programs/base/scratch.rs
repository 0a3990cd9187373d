//! Buffers too large for the BPF stack.
//!
//! The state of loops lives here too: the verifier does not track it, so it converges at once.

use core::cell::UnsafeCell;

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracer_ebpf::arch::KEEPS_ORDER;
use tracer_ebpf::mark::MAX_TEXT_BYTES;
use tracer_ebpf::python::{Interpreter, MAX_ENTRIES};
use tracer_ebpf::record::{File, Mark, PythonCode, PythonFrames, Stack};
use tracer_ebpf::state::SCRATCH_PER_CPU;
use tracer_ebpf::unwind::MAX_FRAMES;

use super::failure::{self, Failure};
use super::kernel::{cpu, keep_apart, setting};
use super::ring::Long;
use super::shared::Word;
use super::window::Window;

pub const PATH_BYTES: usize = 4096;
pub const NAME_BYTES: usize = 256;
pub const RECENT_RULES: usize = 512;

#[repr(C)]
pub struct Scratch {
    pub window: Window,
    pub native: NativeWalk,
    pub python: PythonWalk,
    pub path: PathWalk,
    pub mark: Long<Mark, [u8; MAX_TEXT_BYTES]>,
}

#[repr(C)]
pub struct NativeWalk {
    /// The latest of the kernel's return probes that the walk has passed.
    pub pending_return: u64,
    pub salt: u64,
    pub depth: u64,
    pub round: u64,
    /// The tag and the rule last used at each height of a stack.
    pub recent_rules: [[u64; 2]; RECENT_RULES],
    pub stack: Long<Stack, [u64; MAX_FRAMES]>,
}

#[repr(C)]
pub struct PythonWalk {
    pub interpreter: Interpreter,
    /// It leads to `pthread_self()`, by which CPython knows the thread.
    pub thread_pointer: u64,
    pub state: u64,
    pub frame: u64,
    /// Before 3.12: the record on the C stack of the evaluation call that runs `frame`.
    pub c_frame: u64,
    pub count: u64,
    pub hash: u64,
    pub code: Long<PythonCode, ()>,
    pub object: [u64; 32],
    pub frames: Long<PythonFrames, [[u64; 2]; MAX_ENTRIES]>,
}

#[repr(C)]
pub struct PathWalk {
    pub dentry: u64,
    pub mount: u64,
    pub length: u64,
    pub file: Long<File, [u8; PATH_BYTES + NAME_BYTES]>,
}

#[repr(C)]
struct Slot {
    busy: Word,
    scratch: UnsafeCell<Scratch>,
}

// SAFETY: only the run that has set `busy` touches the rest.
unsafe impl Sync for Slot {}

#[map]
static SCRATCH: Array<Slot> = Array::with_max_entries(1, 0);

/// Runs `work` with a buffer that nothing else uses, unless all of this CPU's are taken.
#[inline(always)]
pub fn with<R>(work: impl FnOnce(&mut Scratch) -> R) -> Option<R> {
    let slot = claim()?;
    // SAFETY: this run has set `busy`, and the borrow ends before that is cleared.
    let result = work(unsafe { &mut *slot.scratch.get() });
    // Pairs with the `swap` in `claim`.
    keep_apart();
    if KEEPS_ORDER {
        slot.busy.set(0)
    } else {
        _ = slot.busy.swap(0)
    }
    Some(result)
}

#[inline(never)]
fn claim() -> Option<&'static Slot> {
    // A CPU that has come online since the start shares another's.
    let first = cpu().checked_rem(setting!(online_cpus))? * SCRATCH_PER_CPU;
    let mut index = 0;
    while index < SCRATCH_PER_CPU && SCRATCH.get(first + index)?.busy.swap(1) != 0 {
        index += 1;
    }
    if failure::unless(index < SCRATCH_PER_CPU, Failure::NoScratch) { SCRATCH.get(first + index) } else { None }
}
