//! Which threads are traced, and what is remembered about each.

use core::mem::zeroed;
use core::ptr::null_mut;

use aya_ebpf::bindings::bpf_map_type::BPF_MAP_TYPE_TASK_STORAGE;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_LOCAL_STORAGE_GET_F_CREATE};
use aya_ebpf::helpers::generated::{bpf_task_storage_delete, bpf_task_storage_get};
use tracer_ebpf::arch::THREAD_POINTER_LAGS;
use tracer_ebpf::record::{class, counter};

use crate::arch::UserRegisters;
use crate::base::failure::Failure;
use crate::base::kernel::{current, field, setting};
use crate::base::shared::{Shared, Word};
use crate::base::totals::{HEAP_OFF, lose};

/// Values of [`Thread::role`].
pub mod role {
    pub const OUTSIDER: u32 = 0;
    pub const MEMBER: u32 = 1;
    /// An outsider that takes pages from a traced address space which has no user left.
    pub const UNDERTAKER: u32 = 2;
}

/// The outermost allocator call that a thread is in.
#[repr(C)]
pub struct HeapCall {
    /// At the call's start, or 0 outside the allocator.
    pub sp: Word,
    /// 0 until it is needed.
    pub return_address: Word,
    pub kept_registers: [Word; 2],
    pub size: Word,
    pub replaces: Word,
    /// Where `posix_memalign` stores its result.
    pub result_at: Word,
    /// It is `operator new`, which an exception can leave.
    pub may_throw: Word,
}

/// Before Linux 6.2, where a thread counts its faults by itself.
#[repr(C)]
pub struct Lag {
    /// The part of each of the thread's own counts that levels include.
    pub seen: [Word; 4],
    /// What it has handed over since its latest fault. It can be preempted before it has cleared its own count.
    pub handed: [Shared<i64>; 4],
    /// The cause, address and stack of its latest fault, until pages have been counted for that.
    pub fault: [Word; 3],
}

/// The thread's latest anonymous faults.
#[repr(C)]
pub struct Run {
    pub next_page: Word,
    pub level: Word,
    pub likeness: Word,
    /// 1 more than the index of its count, above the 16 bits that it has left that count at. 0 if no run is open.
    pub place: Shared<u32>,
}

/// Faults of one instruction on one page after the other.
#[repr(C)]
pub struct Streak {
    /// A hash of the next one.
    pub next: Word,
    pub pages: Shared<u32>,
    /// The length at which its stack is checked again.
    pub check_at: Shared<u32>,
}

/// What is known of the system call under way, where calls are not traced.
#[repr(C)]
pub struct Quiet {
    /// The free range that the kernel has chosen for it, or zeros.
    pub area: [Word; 2],
    pub result: Word,
    /// The pages that it has been reported to have populated.
    pub populated: Word,
    /// A hash of the `madvise` that has been reported, with the level that it had left by then.
    pub advice: Word,
}

#[repr(C)]
pub struct Thread {
    pub role: Shared<u32>,
    pub space: Shared<u32>,
    pub id: Word,
    pub mm: Word,
    pub reported_cpu_ns: Word,
    /// The address of the latest fault, until a counter rises for it.
    pub fault: Word,
    pub fault_stack: Word,
    pub fault_in_kernel: Shared<u32>,
    /// That fault is on an absent page, and the anonymous counter has not changed since.
    pub awaits_page: Shared<u32>,
    /// Anonymous pages that it has charged or released, which go with the change of the counter that is to follow.
    pub held_charge: Shared<i32>,
    pub pages_to_sample: Shared<u32>,
    pub exit_sent: Word,
    /// Where its latest walk ended.
    pub stack_top: Word,
    pub populated_anon: Shared<u32>,
    pub populated_backed: Shared<u32>,
    /// The system call that those came in.
    pub populating_call: Shared<i64>,
    pub python_state: Word,
    /// The thread pointer of the program that it has replaced, where the kernel's copy can be stale.
    pub old_thread_pointer: Word,
    /// A hash of the system call that one twin has handled, which the other is to leave alone.
    pub handled_call: Word,
    /// The trampoline of the kernel's return probes, once that could be the death of the thread.
    pub trampoline: Word,
    /// What is to be done about the system call that is returning.
    pub plan: Word,
    /// What it has read and written since its descriptors were last counted.
    pub traffic: Word,
    pub call: HeapCall,
    pub run: Run,
    pub streak: Streak,
    pub quiet: Quiet,
    pub lag: Lag,
}

impl Thread {
    #[inline(always)]
    pub fn is_member(&self) -> bool {
        self.role.get() == role::MEMBER
    }

    #[inline(always)]
    pub fn join(&self, task: u64, space: u32) {
        self.space.set(space);
        self.mm.set(field!(task, task_mm));
        self.id.set(field!(task, task_pid, u32).into());
        self.role.set(role::MEMBER);
    }

    /// Its program has been replaced.
    #[inline(always)]
    pub fn forget_image(&self) {
        [&self.call.sp, &self.fault, &self.trampoline].into_iter().chain(&self.lag.fault).for_each(|word| word.set(0));
        self.lag.seen.iter().for_each(|count| count.set(0));
        self.lag.handed.iter().for_each(|count| count.set(0));
        [&self.pages_to_sample, &self.awaits_page, &self.run.place].into_iter().for_each(|word| word.set(0));
    }

    /// The current thread has just replaced its program.
    #[inline(always)]
    pub fn forget_pointer(&self) {
        if THREAD_POINTER_LAGS {
            self.old_thread_pointer.set(field!(current(), task_thread_pointer));
        }
    }

    /// The current thread's, or 0 for a program's first thread while the kernel does not know its pointer.
    #[inline(always)]
    pub fn pointer(&self) -> u64 {
        let pointer = field!(current(), task_thread_pointer);
        if THREAD_POINTER_LAGS && pointer == self.old_thread_pointer.get() { 0 } else { pointer }
    }

    #[inline(always)]
    pub fn count_touched(&self, pages: u32) {
        self.pages_to_sample.set(self.pages_to_sample.get().saturating_sub(pages));
    }

    /// Pages have come with no fault. They belong to the system call that it is in.
    #[inline(always)]
    pub fn count_populated(&self, member: u8, pages: u32) {
        self.forget_other_calls_pages();
        if member == counter::ANON {
            self.populated_anon.set(self.populated_anon.get() + pages);
        } else if member != counter::SWAP {
            self.populated_backed.set(self.populated_backed.get() + pages);
        }
    }

    /// The end of most calls goes unseen, and what one of those has populated is not the next one's.
    #[inline(always)]
    pub fn forget_other_calls_pages(&self) {
        let syscall = UserRegisters::with_current(UserRegisters::syscall);
        if self.populating_call.replace(syscall) != syscall {
            [&self.populated_anon, &self.populated_backed].into_iter().for_each(|pages| pages.set(0));
        }
    }

    #[inline(always)]
    pub fn has_populated(&self) -> bool {
        self.populated_anon.get() | self.populated_backed.get() != 0
    }

    /// Its faults and pages so far are no later call's.
    #[inline(always)]
    pub fn forget_call(&self) {
        self.fault.set(0);
        [&self.awaits_page, &self.populated_anon, &self.populated_backed].into_iter().for_each(|word| word.set(0));
    }

    /// `syscall` is the number of the call that it is in, or -1.
    #[inline(always)]
    pub fn is_in_fault(&self, syscall: i64) -> bool {
        self.fault.get() != 0 && (syscall < 0 || self.fault_in_kernel.get() != 0)
    }

    #[inline(always)]
    pub fn is_in_allocator(&self) -> bool {
        setting!(heap) != 0 && self.call.sp.get() != 0 && HEAP_OFF.get() == 0
    }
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

/// It stays empty.
#[unsafe(link_section = ".maps")]
#[unsafe(no_mangle)]
// SAFETY: likewise.
static mut NO_THREADS: TaskStorage = unsafe { zeroed() };

#[inline(always)]
fn storage(task: u64, flags: u32) -> Option<&'static Thread> {
    // SAFETY: the verifier checks that `task` is a task. The storage outlives the program's run, which is as long as any
    // reference can be kept, and each of its fields is shared.
    unsafe {
        bpf_task_storage_get((&raw mut THREADS).cast(), task as *mut _, null_mut(), flags.into())
            .cast::<Thread>()
            .as_ref()
    }
}

#[inline(always)]
pub fn of(task: u64) -> Option<&'static Thread> {
    storage(task, 0)
}

/// The task's state, zeroed if it is new.
#[inline(always)]
pub fn enrol(task: u64) -> Option<&'static Thread> {
    let thread = storage(task, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if thread.is_none() {
        lose(class::PROCESSES, Failure::NoTaskStorage);
    }
    thread
}

/// The current thread, if it is traced.
#[inline(always)]
pub fn member() -> Option<&'static Thread> {
    of(current()).filter(|thread| thread.is_member())
}

/// Before Linux 6.2 no thread is found on a CPU while a task there is preempted in a lookup, as a heap probe can be.
/// A program that has found none calls this, which counts a loss if the event may have been the tree's.
#[inline(always)]
pub fn note_if_hidden(class: usize, may_be_traced: impl FnOnce() -> bool) {
    const BUSY: i64 = -16;
    // SAFETY: the verifier checks the map and the task.
    let is_locked = || unsafe { bpf_task_storage_delete((&raw mut NO_THREADS).cast(), current() as *mut _) } == BUSY;
    if setting!(layout.task_own_counts) != 0 && is_locked() && may_be_traced() {
        lose(class, if class == class::PROCESSES { Failure::StartHidden } else { Failure::ThreadsLocked });
    }
}
