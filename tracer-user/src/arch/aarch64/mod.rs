//! arm64

mod code;
mod registers;
mod traps;
mod unwind;

pub use code::{LONGEST_INSTRUCTION, cheapest_probe, first_argument_at, flows, large_branch, starts_with_call};
pub use registers::{UserRegisters, address_bits};
pub use traps::{starts_emulated, starts_stepped};
pub use unwind::{DWARF_VENDOR, go_rule, go_switch_rule, rule_of_row};

use aya_obj::generated::perf_sw_ids::{PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN};

use crate::arch::{FaultEvent, ReturnCall};

pub static BPF_OBJECT: &[u8] = aya::include_bytes_aligned!("tracer.bpf.o");

pub const NAME: &str = "arm64";
/// What does not work on this processor, on any machine.
pub const GAPS: &[&str] = &[
    "perf can miss page faults, as on a CPU that has just come online. Those pages count, under [unattributed].",
    "inspect does not follow tagged pointers, so a heap under glibc.mem.tagging is reported as in doubt.",
    "An operator new that returns by retaa or retab cannot be probed. The heap is then incomplete.",
    "A stack is cut at code that keeps SVE vectors on the stack.",
    "Single-stepping a probed allocator call in a debugger makes the kernel log a warning. --no-heap places no probes.",
];
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
/// What seccomp and ptrace call its system calls.
pub const AUDIT_ARCH: u32 = 0xc000_00b7;
/// With the extension for large addresses.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 52;

/// The trampoline is a breakpoint. A kernel whose return probes would upset a shadow stack cannot have both.
pub const RETURN_CALL: Option<ReturnCall> = None;
/// Whether the kernel single-steps a probed `ret`.
pub const RETURN_IS_STEPPED: bool = false;

/// It gives the address of each page fault, and fires with preemption off.
pub const FAULT_STARTS: &[FaultEvent] = &[FaultEvent::Counter(PERF_COUNT_SW_PAGE_FAULTS as u64)];
/// That does not say whether the page was present. A fault that waits for a disk ends elsewhere, and always adds a page.
pub const FAULT_ENDS: &[FaultEvent] = &[FaultEvent::Counter(PERF_COUNT_SW_PAGE_FAULTS_MIN as u64)];

/// How much may lie between glibc's record of a thread and the end of its stack: that is its thread-local storage.
pub const MOST_ABOVE_THREAD_RECORD: u64 = 4 << 20;

/// Paths in the kernel's types.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.uw.tp_value";
/// An address space has no serial number, and its id for the TLB can change. It does keep its top page table.
pub const SPACE_SERIAL_FIELD: &str = "mm_struct.pgd";
pub const VDSO_FIELD: &str = "mm_struct.context.vdso";
