//! x86-64: registers, calling conventions, page faults and the commonest frames.

use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::arch::{RETURN_ADDRESS_BYTES, Registers, Rule, rule_kind};
use tracer_ebpf::unwind::{Memory, Saved, inside_call};

use crate::base::kernel::{current, field, keep_apart, load, read_user_word};

/// A function may use this much below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;

/// `pt_regs`, whose layout is ABI.
#[repr(C)]
pub struct UserRegisters {
    _r15_to_r12: [u64; 4],
    bp: u64,
    bx: u64,
    _r11: u64,
    r10: u64,
    r9: u64,
    r8: u64,
    ax: u64,
    cx: u64,
    dx: u64,
    si: u64,
    di: u64,
    syscall: i64,
    ip: u64,
    cs: u16,
    _flags: u64,
    sp: u64,
}

/// The verifier wants each register read at a fixed offset, so [`load`] keeps the compiler from merging reads.
impl UserRegisters {
    #[inline(always)]
    pub fn ip(&self) -> u64 {
        load(&self.ip)
    }

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        load(&self.sp)
    }

    /// The number of the system call in progress, or -1.
    #[inline(always)]
    pub fn syscall(&self) -> i64 {
        load(&self.syscall)
    }

    #[inline(always)]
    pub fn syscall_arguments(&self) -> [u64; 6] {
        [&self.di, &self.si, &self.dx, &self.r10, &self.r8, &self.r9].map(load)
    }

    #[inline(always)]
    pub fn syscall_argument<const INDEX: usize>(&self) -> u64 {
        load([&self.di, &self.si, &self.dx, &self.r10, &self.r8, &self.r9][INDEX])
    }

    /// At the start of a function.
    #[inline(always)]
    pub fn function_arguments(&self) -> [u64; 4] {
        [&self.di, &self.si, &self.dx, &self.cx].map(load)
    }

    /// Likewise.
    #[inline(always)]
    pub fn return_address(&self) -> u64 {
        read_user_word(self.sp())
    }

    /// Likewise: whether the call that began at `sp`, above this one, is still under way. After an exception, the
    /// handler's own calls overwrite its return address.
    #[inline(always)]
    pub fn is_inside_call(&self, sp: u64, return_address: u64) -> bool {
        read_user_word(sp) == return_address
    }

    #[inline(always)]
    pub fn function_result(&self) -> u64 {
        load(&self.ax)
    }

    /// The registers that a function keeps for its caller, and that unwinding needs.
    #[inline(always)]
    pub fn kept(&self) -> [u64; 2] {
        [load(&self.bp), load(&self.bx)]
    }

    /// Whether the task runs 32-bit code, whose system calls have other numbers.
    #[inline(always)]
    pub fn is_compat(&self) -> bool {
        self.cs != 0x33
    }

    #[inline(always)]
    pub fn frame(&self) -> Registers {
        let frame = Registers::interrupted(self.ip(), self.sp(), load(&self.bp), load(&self.bx));
        keep_apart();
        frame
    }
}

/// The frame of the code that called a function, from `sp` and the kept registers at the function's start.
#[inline(always)]
pub fn caller_frame(return_address: u64, sp: u64, [bp, bx]: [u64; 2]) -> Registers {
    Registers::calling(return_address, sp + RETURN_ADDRESS_BYTES, bp, bx)
}

/// Reads the registers that a walk has only noted the places of.
#[inline(always)]
pub fn fetch_kept(registers: &mut Registers, memory: &mut impl Memory) {
    registers.bp = Saved::known(registers.bp.get(memory));
    registers.bx = Saved::known(registers.bx.get(memory));
}

/// The current function's return address, or 0 unless the rule leads to it from `sp` alone.
#[inline(always)]
pub fn caller(rule: Rule, sp: u64) -> u64 {
    let slot = sp.wrapping_add_signed(rule.offset.into()) - RETURN_ADDRESS_BYTES;
    if rule.kind == rule_kind::SP { read_user_word(slot) } else { 0 }
}

/// Whether the rule still holds after [`pass_plain_frames`], which loses `bx`.
#[inline(always)]
pub fn survives_plain_frames(rule: Rule) -> bool {
    rule.kind != rule_kind::BX
}

/// Passes up to `most` frames that need only a rule on `sp` or `bp`, and words that are at hand. `rule_at` gets a code
/// address and `sp`, and `passed` the address of each frame.
#[inline(always)]
pub fn pass_plain_frames(
    registers: &mut Registers,
    most: u64,
    word: impl Fn(u64) -> Option<u64>,
    mut rule_at: impl FnMut(u64, u64) -> Option<Rule>,
    mut passed: impl FnMut(u64),
) {
    let Registers { mut ip, mut sp, bp, .. } = *registers;
    let Some(mut bp) = (if bp.at == 0 { Some(bp.value) } else { word(bp.at) }) else { return };
    for _ in 0..most {
        let Some(rule) = rule_at(ip, sp) else { break };
        let base = match rule.kind {
            rule_kind::SP => sp,
            rule_kind::BP => bp,
            _ => break,
        };
        let cfa = base.wrapping_add_signed(rule.offset.into());
        let Some(return_address) = word(cfa.wrapping_sub(8)) else { break };
        if rule.bp_slot != 0 {
            let Some(saved) = word(cfa.wrapping_sub(8 * u64::from(rule.bp_slot))) else { break };
            bp = saved;
        }
        passed(ip);
        (ip, sp) = (inside_call(return_address), cfa);
    }
    (registers.ip, registers.sp, registers.bp) = (ip, sp, Saved::known(bp));
}

/// What the tracepoints for page faults pass.
#[derive(Clone, Copy)]
pub struct Fault {
    pub address: u64,
    pub in_kernel: bool,
    error: u64,
}

impl Fault {
    #[inline(always)]
    pub fn of(context: &RawTracePointContext) -> Self {
        let error: u64 = context.arg(2);
        Self { address: context.arg(0), in_kernel: error & 4 == 0, error }
    }

    /// The kernel only tries some accesses, as it does those of these programs.
    #[inline(always)]
    pub fn is_served(self) -> bool {
        !self.in_kernel || field!(current(), task_faults_disabled, u32) == 0
    }

    #[inline(always)]
    pub fn was_present(self) -> Option<bool> {
        Some(self.error & 1 != 0)
    }

    #[inline(always)]
    pub fn is_write(self) -> bool {
        self.error & 2 != 0
    }
}
