//! x86-64

mod instructions;
mod large_path;
mod prologue;
mod registers;
mod traps;
mod unwind;

pub use instructions::{Flow, Goal, LONGEST_INSTRUCTION, flows};
pub use large_path::{first_argument_at, large_branch};
pub use prologue::{cheapest_probe, starts_with_call};
pub use registers::UserRegisters;
pub use tracer_ebpf::arch::PAGE;
pub use traps::{starts_emulated, starts_stepped};
pub use unwind::{go_rule, go_switch_rule, rule_of_row};

pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
/// What seccomp and ptrace call its system calls.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// A transparent huge page, and the default one of hugetlb.
pub const HUGE_PAGE: u64 = 2 << 20;
/// With five levels of page tables.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 57;

/// From Linux 6.11 the trampoline of return probes makes this system call.
pub const RETURN_CALL: libc::c_long = 335;
/// The line of `/proc/PID/status` that lists a shadow stack, and the word for one there and in `GLIBC_TUNABLES`.
pub const SHADOW_STACK_LINE: &str = "x86_Thread_features:";
pub const SHADOW_STACK_WORD: &str = "shstk";

/// They give the address of each page fault.
pub const FAULT_TRACEPOINTS: [&str; 2] = ["page_fault_user", "page_fault_kernel"];
/// Paths in the kernel's types.
pub const THREAD_POINTER_FIELD: &str = "task_struct.thread.fsbase";
pub const SPACE_SERIAL_FIELD: &str = "mm_struct.context.ctx_id";
pub const VDSO_FIELD: &str = "mm_struct.context.vdso";
