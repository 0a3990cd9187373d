//! x86-64

mod instructions;
mod large_path;
mod prologue;
mod registers;
mod traps;
mod unwind;

pub use instructions::{LONGEST_INSTRUCTION, flows};
pub use large_path::{first_argument_at, large_branch};
pub use prologue::{cheapest_probe, starts_with_call};
pub use registers::UserRegisters;
pub use traps::{starts_emulated, starts_stepped};
pub use unwind::{DWARF_VENDOR, go_rule, go_switch_rule, rule_of_row};

use crate::arch::{FaultEvent, ReturnCall};

pub static BPF_OBJECT: &[u8] = aya::include_bytes_aligned!("tracer.bpf.o");

pub const NAME: &str = "x86-64";
/// What does not work on this processor, on any machine.
pub const GAPS: &[&str] = &[];
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// What seccomp and ptrace call its system calls.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// With five levels of page tables.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 57;

/// From Linux 6.11.
pub const RETURN_CALL: Option<ReturnCall> =
    Some(ReturnCall { number: 335, shadow_stack_line: "x86_Thread_features:", shadow_stack_word: "shstk" });
/// Whether the kernel single-steps a probed `ret`.
pub const RETURN_IS_STEPPED: bool = true;

/// They give the address of each page fault, and fire with interrupts off.
pub const FAULT_STARTS: &[FaultEvent] =
    &[FaultEvent::Tracepoint("page_fault_user"), FaultEvent::Tracepoint("page_fault_kernel")];
/// Those tell all that there is to know.
pub const FAULT_ENDS: &[FaultEvent] = &[];

/// How much may lie between glibc's record of a thread and the end of its stack. Thread-local storage lies below the record.
pub const MOST_ABOVE_THREAD_RECORD: u64 = 0;

/// Paths in the kernel's types.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.fsbase";
pub const SPACE_SERIAL_FIELD: &str = "mm_struct.context.ctx_id";
pub const VDSO_FIELD: &str = "mm_struct.context.vdso";

/// Of an address in user space, unless a program asks for more.
pub fn address_bits() -> u32 {
    tracer_ebpf::arch::ADDRESS_BITS
}
