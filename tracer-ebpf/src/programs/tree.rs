//! Which threads and address spaces are traced, and what is remembered about each.

use core::mem::zeroed;
use core::ptr::null_mut;

use aya_ebpf::bindings::bpf_map_type::BPF_MAP_TYPE_TASK_STORAGE;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_LOCAL_STORAGE_GET_F_CREATE, BPF_NOEXIST};
use aya_ebpf::helpers::generated::bpf_task_storage_get;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracer_ebpf::record::{SpaceGone, class, kind};

use crate::kernel::{UserRegisters, add, current, entry, field, heap_off, load, now, setting, swap};
use crate::lag::Lag;
use crate::ring;

/// Values of [`Thread::role`].
pub mod role {
    pub const OUTSIDER: u32 = 0;
    /// tracer's child, before its `exec`.
    pub const LAUNCHER: u32 = 1;
    pub const MEMBER: u32 = 2;
    /// An outsider that dropped the last reference to a traced address space, and is tearing it down.
    pub const UNDERTAKER: u32 = 3;
}

/// The outermost allocator call that a thread is in.
#[repr(C)]
pub struct HeapCall {
    /// Where the return address is, or 0 outside the allocator.
    pub sp: u64,
    /// 0 until it is needed.
    pub return_address: u64,
    pub bp: u64,
    pub bx: u64,
    pub size: u64,
    pub replaces: u64,
    /// Where `posix_memalign` stores its result.
    pub result_at: u64,
    /// It is `operator new`, which an exception can leave.
    pub may_throw: u64,
}

#[repr(C)]
pub struct Thread {
    pub role: u32,
    pub space: u32,
    pub id: u64,
    pub mm: u64,
    pub reported_cpu_ns: u64,
    /// The address of the latest fault, until a counter rises for it.
    pub fault: u64,
    pub fault_in_kernel: u32,
    pub pages_to_sample: u32,
    pub exit_sent: u64,
    /// Where its latest walk ended.
    pub stack_top: u64,
    pub populated_anon: u32,
    pub populated_backed: u32,
    pub python_state: u64,
    /// A hash of the system call that one twin has handled, which the other is to leave alone.
    pub handled_call: u64,
    /// The trampoline of the kernel's return probes, once that could be the death of the thread.
    pub trampoline: u64,
    pub call: HeapCall,
    pub lag: Lag,
}

impl Thread {
    /// Its program has been replaced.
    #[inline(always)]
    pub fn forget_image(&mut self) {
        (self.call.sp, self.fault, self.pages_to_sample, self.trampoline, self.lag) = (0, 0, 0, 0, Lag::NONE);
    }

    #[inline(always)]
    pub fn is_in_fault(&self, user: &UserRegisters) -> bool {
        self.fault != 0 && (user.syscall < 0 || self.fault_in_kernel != 0)
    }

    #[inline(always)]
    pub fn is_in_allocator(&self) -> bool {
        setting!(heap) != 0 && self.call.sp != 0 && load(heap_off()) == 0
    }
}

/// The part of a per-CPU counter's sum that does not change while one CPU alone uses it.
#[repr(C)]
pub struct CounterCache {
    pub last_cpu: u64,
    pub tagged_rest: u64,
    pub pages: u64,
    /// The counter's per-CPU pointer, or 0 until it has been read.
    pub slots: u64,
    /// Before Linux 6.2: what threads have counted by themselves, and not handed over.
    pub with_threads: u64,
}

impl CounterCache {
    /// The counter may have changed on another CPU with no call of `rss_stat` there.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.last_cpu = u64::MAX;
    }
}

#[repr(C)]
pub struct Space {
    pub id: u64,
    /// Its key, as a plain number.
    pub mm: u64,
    /// Tells it from a later address space at the same address, should its end have been missed. 0 until it is set up.
    pub serial: u64,
    pub counters: [CounterCache; 4],
}

/// A BTF map definition: each number is the length of an array type.
#[repr(C)]
struct TaskStorage {
    r#type: *const [i32; BPF_MAP_TYPE_TASK_STORAGE as usize],
    key: *const i32,
    value: *const Thread,
    max_entries: *const [i32; 0],
    map_flags: *const [i32; BPF_F_NO_PREALLOC as usize],
}

/// Task storage follows a thread through `exec` and dies with it, so a reused id carries nothing over.
#[unsafe(link_section = ".maps")]
#[unsafe(no_mangle)]
// SAFETY: only the type matters, and null pointers are valid.
static mut THREADS: TaskStorage = unsafe { zeroed() };

/// By the address of the `mm_struct`, because other tasks change its counters too.
#[map]
static SPACES: HashMap<u64, Space> = HashMap::with_max_entries(32768, BPF_F_NO_PREALLOC);

// SAFETY: a space is integers.
static NEW_SPACE: Space = unsafe { zeroed() };
static mut SPACES_MADE: u64 = 0;
static mut SPACES_LIVE: u64 = 0;

#[inline(always)]
fn storage(task: u64, flags: u32) -> Option<&'static mut Thread> {
    // SAFETY: the verifier checks that `task` is a task, and the storage outlives the program's run.
    unsafe {
        let thread = bpf_task_storage_get((&raw mut THREADS).cast(), task as *mut _, null_mut(), flags.into());
        thread.cast::<Thread>().as_mut()
    }
}

#[inline(always)]
pub fn thread(task: u64) -> Option<&'static mut Thread> {
    storage(task, 0)
}

/// The task's state, zeroed if it is new.
#[inline(always)]
pub fn enrol(task: u64) -> Option<&'static mut Thread> {
    let thread = storage(task, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if thread.is_none() {
        ring::lose(class::PROCESSES);
    }
    thread
}

/// The current thread, if it is traced.
#[inline(always)]
pub fn member() -> Option<&'static mut Thread> {
    thread(current()).filter(|thread| thread.role == role::MEMBER)
}

#[inline(always)]
pub fn space(mm: u64) -> Option<&'static mut Space> {
    entry(SPACES.get_ptr_mut(mm)).filter(|space| space.serial == field!(mm, mm_serial))
}

/// Starts to follow an address space under an id that is never used again.
#[inline(always)]
pub fn add_space(mm: u64) -> Option<&'static mut Space> {
    let serial = field!(mm, mm_serial);
    if let Some(stale) = entry(SPACES.get_ptr_mut(mm)).filter(|space| space.serial != 0 && space.serial != serial) {
        remove_space(stale, 0);
    }
    if SPACES.insert(mm, &NEW_SPACE, BPF_NOEXIST.into()).is_err() {
        ring::lose(class::PROCESSES);
        return None;
    }
    let space = entry(SPACES.get_ptr_mut(mm))?;
    space.id = add(entry(Some(&raw mut SPACES_MADE))?, 1) + 1;
    space.mm = mm;
    add(live_spaces(), 1);
    swap(&mut space.serial, serial);
    Some(space)
}

#[inline(always)]
pub fn remove_space(space: &Space, mapped_pages: u64) {
    let (id, mm) = (space.id as u32, space.mm);
    ring::send(class::PROCESSES, kind::SPACE_GONE, 0, id, |header| SpaceGone { header, time: now(), mapped_pages });
    if SPACES.remove(mm).is_ok() {
        add(live_spaces(), u64::MAX);
    }
}

#[inline(always)]
pub fn live_spaces() -> &'static mut u64 {
    // SAFETY: it is an integer that changes only through `add`.
    unsafe { (&raw mut SPACES_LIVE).as_mut_unchecked() }
}
