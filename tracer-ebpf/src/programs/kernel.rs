//! Safe wrappers for BPF helpers, and access to the kernel's structures through the offsets in the settings.

use core::ffi::c_void;
use core::intrinsics::{AtomicOrdering, atomic_xadd, atomic_xchg};
use core::mem::{MaybeUninit, zeroed};

use aya_ebpf::helpers::generated as helper;
use aya_ebpf::maps::PerCpuArray;
use tracer_ebpf::state::{Settings, Totals, placeholder};

pub const PAGE: u64 = 4096;

#[unsafe(no_mangle)]
// SAFETY: the settings are integers.
pub static SETTINGS: Settings = unsafe { zeroed() };

// SAFETY: the totals are integers.
static mut TOTALS: Totals = unsafe { zeroed() };

/// The heap probes are on their way out, so a call that was seen to start may not be seen to end.
static mut HEAP_OFF: u64 = 0;

/// A field of the settings.
macro_rules! setting {
    ($($field:ident).+) => {
        $crate::kernel::load(&$crate::kernel::SETTINGS.$($field).+)
    };
}

/// The address of a field in the kernel structure at `$base`.
macro_rules! at {
    ($base:expr, $field:ident) => {
        $base + u64::from($crate::kernel::setting!(layout.$field))
    };
}

/// A field of the kernel structure at `$base`: a word, unless a type is given.
macro_rules! field {
    ($base:expr, $field:ident) => {
        $crate::kernel::field!($base, $field, u64)
    };
    ($base:expr, $field:ident, $type:ty) => {
        $crate::kernel::read::<$type>($crate::kernel::at!($base, $field))
    };
}

pub(crate) use {at, field, setting};

/// Reads memory that the compiler must assume nothing about.
#[inline(always)]
pub fn load<T: Copy>(place: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

#[inline(always)]
pub fn totals() -> &'static mut Totals {
    // SAFETY: all CPUs share these integers. Counts go through `add`, and a race on any other field is harmless.
    unsafe { (&raw mut TOTALS).as_mut_unchecked() }
}

#[inline(always)]
pub fn heap_off() -> &'static mut u64 {
    // SAFETY: it is an integer, which callers read with `load`.
    unsafe { (&raw mut HEAP_OFF).as_mut_unchecked() }
}

/// Runs `work` with no other task on this CPU meanwhile, on Linux 6.10 and later.
///
/// A task that is preempted would otherwise keep its scratch buffer, and stall the ring at the record that it has begun.
#[inline(always)]
pub fn unpreempted<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: on BPF the address of a helper is its number, and both functions take and return nothing.
    let call = |number: i32| unsafe { core::mem::transmute::<usize, extern "C" fn()>(number as usize)() };
    call(placeholder::PREEMPT_DISABLE);
    let result = work();
    call(placeholder::PREEMPT_ENABLE);
    result
}

/// The context of a task iterator: the kernel's `bpf_iter__task`.
#[repr(C)]
pub struct Visit {
    /// It starts with the file that the reader gets.
    meta: *const *mut c_void,
    /// 0 after the last task.
    pub task: u64,
}

impl Visit {
    /// Sends a value to whoever reads the iterator.
    #[inline(always)]
    pub fn answer<T>(&self, value: &T) {
        // SAFETY: the kernel has filled in `meta`, and the value has the length given.
        unsafe { helper::bpf_seq_write((*self.meta).cast(), (&raw const *value).cast(), size_of::<T>() as u32) };
    }
}

/// The word at this index in the record of a tracepoint that perf has attached to. The first is a header.
#[inline(always)]
pub fn record_word(context: &impl aya_ebpf::EbpfContext, index: usize) -> u64 {
    // SAFETY: the kernel refuses to attach a program that reads past the record.
    unsafe { context.as_ptr().cast::<u64>().add(index).read_volatile() }
}

/// What a program that perf has attached returns, so that other tools still get the event.
pub const PASS_ON: u32 = 1;

/// Adds atomically, and returns the old value. LLVM drops the result of a weaker ordering on BPF.
#[inline(always)]
pub fn add(place: &mut u64, amount: u64) -> u64 {
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::SeqCst }>(place, amount) }
}

#[inline(always)]
pub fn swap(place: &mut u64, value: u64) -> u64 {
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_xchg::<u64, { AtomicOrdering::SeqCst }>(place, value) }
}

/// Integers at a kernel address, or zeros when it cannot be read.
#[inline(always)]
pub fn read<T: Copy>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address and fills the buffer either way, and callers ask only for integers.
    unsafe {
        helper::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const c_void);
        value.assume_init()
    }
}

/// Fills `buffer` from the current task's memory. It fails whole if one page is absent.
#[inline(always)]
pub fn read_user(buffer: &mut [u8], address: u64) -> bool {
    // SAFETY: the helper checks the address, and the buffer has the length given.
    unsafe { helper::bpf_probe_read_user(buffer.as_mut_ptr().cast(), buffer.len() as u32, address as *const _) == 0 }
}

#[inline(always)]
pub fn read_user_word(address: u64) -> u64 {
    let mut word = 0u64;
    // SAFETY: the helper checks the address, and writes eight bytes.
    unsafe { helper::bpf_probe_read_user((&raw mut word).cast(), 8, address as *const _) };
    word
}

/// Turns a pointer that the verifier tracks into a plain number, on which it allows any arithmetic.
#[inline(always)]
pub fn untracked(pointer: u64) -> u64 {
    read(&raw const pointer as u64)
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_get_smp_processor_id() }
}

#[inline(always)]
pub fn current() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_get_current_task_btf() as u64 }
}

/// [`current`] as a plain number, which can be stored.
#[inline(always)]
pub fn current_address() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_get_current_task() }
}

#[inline(always)]
pub fn signal_current_thread(signal: u32) -> bool {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_send_signal_thread(signal) == 0 }
}

/// x86-64's `pt_regs`, whose layout is ABI.
#[repr(C)]
pub struct UserRegisters {
    _r15_to_r12: [u64; 4],
    pub bp: u64,
    pub bx: u64,
    _r11: u64,
    pub r10: u64,
    pub r9: u64,
    pub r8: u64,
    pub ax: u64,
    pub cx: u64,
    pub dx: u64,
    pub si: u64,
    pub di: u64,
    /// The number of the system call in progress, or -1.
    pub syscall: i64,
    pub ip: u64,
    pub cs: u16,
    _flags: u64,
    pub sp: u64,
}

impl UserRegisters {
    /// The registers with which the current task entered the kernel.
    #[inline(always)]
    pub fn current() -> &'static Self {
        // SAFETY: every task has them on its kernel stack for as long as a program can run on it.
        unsafe { &*(helper::bpf_task_pt_regs(current() as *mut _) as *const Self) }
    }

    /// Whether the task runs 32-bit code, whose system calls have other numbers.
    #[inline(always)]
    pub fn is_compat(&self) -> bool {
        self.cs != 0x33
    }
}

/// Calls `body` up to `count` times, until it returns 1. The verifier checks the body once, not once a round.
#[inline(always)]
pub fn repeat<T>(count: u32, body: extern "C" fn(u64, &mut T) -> u64, state: &mut T) {
    // SAFETY: the kernel calls `body` with an index and `state`, which outlives the call.
    unsafe { helper::bpf_loop(count, body as *mut c_void, (&raw mut *state).cast(), 0) };
}

/// What [`find_vma`] found.
pub enum Found {
    Yes,
    Unmapped,
    /// Another thread is changing the mappings.
    Busy,
}

/// Calls `body` with the current task, its mapping that holds `address`, and `state`.
#[inline(always)]
pub fn find_vma<T>(address: u64, body: extern "C" fn(u64, u64, &mut T) -> u64, state: &mut T) -> Found {
    const ENOENT: i64 = 2;
    let (task, state) = (current() as *mut _, (&raw mut *state).cast());
    // SAFETY: the kernel calls `body` at most once, before it returns.
    match -unsafe { helper::bpf_find_vma(task, address, body as *mut c_void, state, 0) } {
        0 => Found::Yes,
        ENOENT => Found::Unmapped,
        _ => Found::Busy,
    }
}

/// One CPU's copy of the first value.
#[inline(always)]
pub fn of_cpu<T>(map: &PerCpuArray<T>, cpu: u32) -> Option<*mut T> {
    let (map, key) = ((&raw const *map).cast_mut().cast(), 0u32);
    // SAFETY: the map and the key are valid.
    let copy = unsafe { helper::bpf_map_lookup_percpu_elem(map, (&raw const key).cast(), cpu) };
    (!copy.is_null()).then_some(copy.cast())
}

/// A map's value, in place.
#[inline(always)]
pub fn entry<T>(pointer: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: the kernel keeps a map's value alive while a program runs, and all values here are integers.
    pointer.map(|pointer| unsafe { &mut *pointer })
}

/// One round of a multiplicative hash.
#[inline(always)]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}
