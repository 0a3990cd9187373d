//! arm64: registers, calling conventions, page faults and the commonest frames.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::RawTracePointContext;
use tracer_ebpf::arch::{Registers, Rule, is_load, rule_kind, untagged};
use tracer_ebpf::unwind::{Memory, Saved, inside_call};

use crate::base::kernel::{keep_apart, load, read, read_user_word, setting};

/// Only Go uses any of what is below the stack pointer, for the caller's frame pointer.
pub const RED_ZONE_BYTES: u64 = 16;
/// No allocator has more frames between `operator new` and a function of its own that it calls.
const MOST_INNER_FRAMES: usize = 5;

/// `user_pt_regs`, whose layout is ABI.
#[repr(C)]
struct Processor {
    x: [u64; 29],
    fp: u64,
    lr: u64,
    sp: u64,
    pc: u64,
    state: u64,
}

/// The start of `pt_regs`.
#[repr(C)]
pub struct UserRegisters {
    processor: Processor,
    /// A system call's result takes the place of its first argument.
    first_argument: u64,
    syscall: i32,
}

/// The verifier wants each register read at a fixed offset, so [`load`] keeps the compiler from merging reads.
impl UserRegisters {
    #[inline(always)]
    pub fn ip(&self) -> u64 {
        load(&self.processor.pc)
    }

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        load(&self.processor.sp)
    }

    /// The number of the system call in progress, or -1.
    #[inline(always)]
    pub fn syscall(&self) -> i64 {
        load(&self.syscall).into()
    }

    #[inline(always)]
    pub fn syscall_arguments(&self) -> [u64; 6] {
        let [_, _, third, fourth, fifth, sixth, ..] = &self.processor.x;
        [
            self.syscall_argument::<0>(),
            self.syscall_argument::<1>(),
            load(third),
            load(fourth),
            load(fifth),
            load(sixth),
        ]
    }

    /// Only the first two can be addresses with a tag.
    #[inline(always)]
    pub fn syscall_argument<const INDEX: usize>(&self) -> u64 {
        let argument = load(if INDEX == 0 { &self.first_argument } else { &self.processor.x[INDEX] });
        if INDEX < 2 { untagged(argument) } else { argument }
    }

    /// At the start of a function.
    #[inline(always)]
    pub fn function_arguments(&self) -> [u64; 4] {
        let [first, second, third, fourth, ..] = &self.processor.x;
        [first, second, third, fourth].map(load)
    }

    /// Likewise.
    #[inline(always)]
    pub fn return_address(&self) -> u64 {
        load(&self.processor.lr)
    }

    /// Likewise: whether the call that began at `sp`, above this one, is still under way. If so, the last record below
    /// `sp` has its return address. A call that this misses only takes the outer one's place.
    #[inline(always)]
    pub fn is_inside_call(&self, sp: u64, return_address: u64) -> bool {
        let (mut record, mut last) = (load(&self.processor.fp), 0);
        for _ in 0..MOST_INNER_FRAMES {
            if record >= sp {
                break;
            }
            (record, last) = (read_user_word(record), record);
        }
        (read_user_word(last + 8) ^ return_address) << (u64::BITS - setting!(address_bits) % u64::BITS) == 0
    }

    #[inline(always)]
    pub fn function_result(&self) -> u64 {
        load(&self.processor.x[0])
    }

    /// The registers that a function keeps for its caller, and that unwinding needs.
    #[inline(always)]
    pub fn kept(&self) -> [u64; 2] {
        [load(&self.processor.fp), 0]
    }

    /// Whether the task runs 32-bit code, whose system calls have other numbers.
    #[inline(always)]
    pub fn is_compat(&self) -> bool {
        load(&self.processor.state) & 0x10 != 0
    }

    #[inline(always)]
    pub fn frame(&self) -> Registers {
        let [fp, lr] = [&self.processor.fp, &self.processor.lr].map(load);
        let frame = Registers::interrupted(self.ip(), self.sp(), fp, lr, setting!(address_bits));
        keep_apart();
        frame
    }
}

/// The frame of the code that called a function, from `sp` and the kept registers at the function's start.
#[inline(always)]
pub fn caller_frame(return_address: u64, sp: u64, [fp, _]: [u64; 2]) -> Registers {
    Registers::interrupted(inside_call(return_address), sp, fp, 0, setting!(address_bits))
}

/// Reads the registers that a walk has only noted the places of.
#[inline(always)]
pub fn fetch_kept(registers: &mut Registers, memory: &mut impl Memory) {
    registers.fp = Saved::known(registers.fp.get(memory));
    registers.lr = Saved::known(registers.lr.get(memory));
}

/// The current function's return address, or 0 unless the rule leads to it from `sp` alone.
#[inline(always)]
pub fn caller(rule: Rule, sp: u64) -> u64 {
    match (rule.kind, rule.lr_slot) {
        (rule_kind::SP, 0) => UserRegisters::with_current(UserRegisters::return_address),
        (rule_kind::SP, slot) => read_user_word(Rule::place_of(slot, rule.cfa(sp))),
        _ => 0,
    }
}

/// Whether the rule still holds after [`pass_plain_frames`].
#[inline(always)]
pub fn survives_plain_frames(_: Rule) -> bool {
    true
}

/// Passes up to `most` frames that need only a rule on `sp`, and words that are at hand. `rule_at` gets a code address
/// and `sp`, and `passed` the address of each frame.
#[inline(always)]
pub fn pass_plain_frames(
    registers: &mut Registers,
    most: u64,
    word: impl Fn(u64) -> Option<u64>,
    mut rule_at: impl FnMut(u64, u64) -> Option<Rule>,
    mut passed: impl FnMut(u64),
) {
    let Registers { mut ip, mut sp, fp, lr, is_guessed, .. } = *registers;
    if is_guessed | lr.value | lr.at != 0 {
        return;
    }
    let mut fp_at = fp.at;
    for _ in 0..most {
        let Some(rule) = rule_at(ip, sp).filter(|rule| rule.kind == rule_kind::SP && rule.lr_slot != 0) else { break };
        let cfa = rule.cfa(sp);
        let Some(return_address) = word(Rule::place_of(rule.lr_slot, cfa)) else { break };
        if rule.fp_slot != 0 {
            fp_at = Rule::place_of(rule.fp_slot, cfa);
        }
        passed(ip);
        (ip, sp) = (inside_call(registers.code_address(return_address)), cfa);
    }
    (registers.ip, registers.sp, registers.fp.at) = (ip, sp, fp_at);
}

/// `bpf_perf_event_data`
#[repr(C)]
struct Sample {
    processor: Processor,
    _period: u64,
    address: u64,
}

/// What perf's events for page faults pass. This kernel has no tracepoints for them.
#[derive(Clone, Copy)]
pub struct Fault {
    pub address: u64,
    pub in_kernel: bool,
    pc: u64,
}

impl Fault {
    #[inline(always)]
    pub fn of(context: &RawTracePointContext) -> Self {
        // SAFETY: the collector loads the programs for faults as perf's, and the verifier checks each access.
        let Sample { processor, address, .. } = unsafe { &*context.as_ptr().cast::<Sample>() };
        Self { address: load(address), in_kernel: load(&processor.state) & 0xf != 0, pc: load(&processor.pc) }
    }

    /// An access that the kernel only tries causes no event.
    #[inline(always)]
    pub fn is_served(self) -> bool {
        true
    }

    #[inline(always)]
    pub fn was_present(self) -> Option<bool> {
        None
    }

    #[inline(always)]
    pub fn is_write(self) -> bool {
        // The instruction can be the last of its mapping.
        let in_user_space = || (read_user_word(self.pc & !7) >> (self.pc % 8 * 8)) as u32;
        self.address != self.pc && !is_load(if self.in_kernel { read(self.pc) } else { in_user_space() })
    }
}
