//! Safe wrappers for BPF helpers, and access to the kernel's structures through the offsets in the settings.

use core::ffi::c_void;
use core::mem::{MaybeUninit, zeroed};

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::programs::TracePointContext;
use tracer_ebpf::arch::PAGE_SIZES;
use tracer_ebpf::state::{Settings, placeholder};

use super::shared::Integers;

#[unsafe(no_mangle)]
// SAFETY: the settings are integers.
pub static SETTINGS: Settings = unsafe { zeroed() };

/// A field of the settings.
macro_rules! setting {
    ($($field:ident).+) => {
        $crate::base::kernel::load(&$crate::base::kernel::SETTINGS.$($field).+)
    };
}

/// The address of a field in the kernel structure at `$base`.
macro_rules! at {
    ($base:expr, $field:ident) => {
        $base + u64::from($crate::base::kernel::setting!(layout.$field))
    };
}

/// A field of the kernel structure at `$base`: a word, unless a type is given.
macro_rules! field {
    ($base:expr, $field:ident) => {
        $crate::base::kernel::field!($base, $field, u64)
    };
    ($base:expr, $field:ident, $type:ty) => {
        $crate::base::kernel::read::<$type>($crate::base::kernel::at!($base, $field))
    };
}

pub(crate) use {at, field, setting};

/// Reads memory that the compiler must assume nothing about.
#[inline(always)]
pub fn load<T: Copy>(place: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

/// No access to memory moves past this as the program is compiled. The verifier refuses a load from registers that the
/// compiler has merged with one from a map.
#[inline(always)]
pub fn keep_apart() {
    // SAFETY: it is no instruction.
    unsafe { core::arch::asm!("", options(nostack)) };
}

/// The size of a page, as a power of two.
#[inline(always)]
pub fn page_bits() -> u32 {
    if let [only] = PAGE_SIZES { only.ilog2() } else { setting!(page_bits) % u32::BITS }
}

#[inline(always)]
pub fn page_size() -> u64 {
    1 << page_bits()
}

/// What is at a kernel address, or zeros when it cannot be read.
#[inline(always)]
pub fn read<T: Integers>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address, and fills the buffer either way.
    unsafe {
        helper::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as *const c_void);
        value.assume_init()
    }
}

/// Copies the string at a kernel address, and returns its length with the zero at its end, or an error.
#[inline(always)]
pub fn read_string(buffer: &mut [u8], address: u64) -> i64 {
    // SAFETY: the helper checks the address, and the buffer has the length given.
    unsafe { helper::bpf_probe_read_kernel_str(buffer.as_mut_ptr().cast(), buffer.len() as u32, address as *const _) }
}

/// Fills `buffer` from the current task's memory. It fails whole if one page is absent.
#[inline(always)]
pub fn read_user(buffer: &mut [u8], address: u64) -> bool {
    // SAFETY: the helper checks the address, and the buffer has the length given.
    unsafe { helper::bpf_probe_read_user(buffer.as_mut_ptr().cast(), buffer.len() as u32, address as *const _) == 0 }
}

/// As [`read_string`], from the current task's memory.
#[inline(always)]
pub fn read_user_string(buffer: &mut [u8], address: u64) -> i64 {
    // SAFETY: the helper checks the address, and the buffer has the length given.
    unsafe { helper::bpf_probe_read_user_str(buffer.as_mut_ptr().cast(), buffer.len() as u32, address as *const _) }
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
pub fn untracked<T>(pointer: *const T) -> u64 {
    read(&raw const pointer as u64)
}

/// The same for its lower half, without a call.
#[inline(always)]
pub fn untracked_half(pointer: u64) -> u32 {
    let half;
    // SAFETY: it only copies a register.
    unsafe { core::arch::asm!("{} = {}", lateout(wreg) half, in(wreg) pointer as u32, options(pure, nomem, nostack)) };
    half
}

/// The compiler would check one 32-bit copy of an index and use another, which the verifier of Linux 6.1 cannot follow.
#[inline(always)]
pub fn widened(index: u32) -> u64 {
    let mut wide = u64::from(index);
    // SAFETY: it is no instruction.
    unsafe { core::arch::asm!("/* {} */", inout(reg) wide, options(pure, nomem, nostack)) };
    wide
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

/// The address of the registers with which the current task entered the kernel.
#[inline(always)]
pub fn saved_registers() -> u64 {
    // SAFETY: the helper takes any task.
    unsafe { helper::bpf_task_pt_regs(helper::bpf_get_current_task_btf()) as u64 }
}

/// [`current`] as a plain number, which can be stored.
#[inline(always)]
pub fn current_address() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_get_current_task() }
}

/// Its pid in the machine's own namespace.
#[inline(always)]
pub fn current_process() -> u32 {
    // SAFETY: the helper has no preconditions.
    (unsafe { helper::bpf_get_current_pid_tgid() } >> 32) as u32
}

#[inline(always)]
pub fn signal_current_thread(signal: u32) -> bool {
    // SAFETY: the helper has no preconditions.
    unsafe { helper::bpf_send_signal_thread(signal) == 0 }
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

/// What starts this word of the record of a tracepoint that perf has attached to. The first is a header.
#[inline(always)]
pub fn record_word<T: Integers>(context: &TracePointContext, index: usize) -> T {
    // SAFETY: the kernel refuses to attach a program that reads past the record.
    unsafe { context.as_ptr().cast::<u64>().add(index).cast::<T>().read_volatile() }
}

/// What a program that perf has attached returns, so that other tools still get the event.
pub const PASS_ON: u32 = 1;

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
