//! The registers of a thread that is stopped under ptrace.

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use tracer_ebpf::arch::{ADDRESS_BITS, Registers};
use tracer_ebpf::call::Call;
use tracer_ebpf::unwind::inside_call;

const GENERAL_SET: usize = 1;
const THREAD_POINTER_SET: usize = 0x401;
const SVC: u32 = 0xd400_0001;

/// Indices in `user_pt_regs`, which starts with x0 to x30.
const DIRECTION: usize = 7;
const CALL_NUMBER: usize = 8;
const FP: usize = 29;
const LR: usize = 30;
const SP: usize = 31;
const PC: usize = 32;

#[derive(Clone, Copy)]
pub struct UserRegisters {
    thread: Pid,
    words: [u64; 34],
    is_32_bit: bool,
}

/// Of an address in user space, unless a program asks for more. A kernel has from 36 to 48, and puts the stack at the top.
pub fn address_bits() -> u32 {
    // SAFETY: it only reads what the kernel has passed.
    let on_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    on_stack.checked_ilog2().map_or(ADDRESS_BITS, |highest| ADDRESS_BITS.min(highest + 1))
}

/// Reads or writes a set of registers, and returns how many bytes of it there were.
fn transfer(request: u32, thread: Pid, set: usize, words: &mut [u64]) -> nix::Result<usize> {
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
    // SAFETY: the kernel touches no more than the length that it is given.
    Errno::result(unsafe { libc::ptrace(request as _, thread.as_raw(), set, &raw mut buffer) }).map(|_| buffer.iov_len)
}

impl UserRegisters {
    pub fn read(thread: Pid) -> nix::Result<Self> {
        let mut words = [0; _];
        let is_32_bit = transfer(libc::PTRACE_GETREGSET as _, thread, GENERAL_SET, &mut words)? < size_of_val(&words);
        Ok(Self { thread, words: if is_32_bit { [0; _] } else { words }, is_32_bit })
    }

    pub fn write(mut self, thread: Pid) -> nix::Result<()> {
        transfer(libc::PTRACE_SETREGSET as _, thread, GENERAL_SET, &mut self.words).map(drop)
    }

    pub fn ip(&self) -> u64 {
        self.words[PC]
    }

    pub fn sp(&self) -> u64 {
        self.words[SP]
    }

    pub fn thread_pointer(&self) -> u64 {
        let mut pointer = [0];
        let _ = transfer(libc::PTRACE_GETREGSET as _, self.thread, THREAD_POINTER_SET, &mut pointer);
        pointer[0]
    }

    pub fn is_32_bit(&self) -> bool {
        self.is_32_bit
    }

    /// The system call that the thread is in, with its arguments. If it has just left that, the first may be gone.
    ///
    /// The kernel forgets the call before it stops for a signal, so this goes by the last instruction.
    pub fn call(&self) -> (Call, [u64; 6]) {
        let last = self.ip().wrapping_sub(4);
        // A process that may not be read keeps the benefit of the doubt.
        let is_in_call =
            ptrace::read(self.thread, (last & !7) as _).map_or(true, |word| (word >> (last % 8 * 8)) as u32 == SVC);
        let call = if is_in_call { tracer_ebpf::arch::call(self.words[CALL_NUMBER] as u32) } else { Call::Other };
        (call, std::array::from_fn(|index| self.words[index]))
    }

    /// At a stop for a system call: whether the call has yet to run.
    pub fn is_entering_call(&self) -> bool {
        self.words[DIRECTION] == 0
    }

    /// Where unwinding starts, for a thread in a system call.
    pub fn for_unwinding(&self) -> Registers {
        Registers::interrupted(inside_call(self.ip()), self.sp(), self.words[FP], self.words[LR], address_bits())
    }

    pub fn with_ip(mut self, ip: u64) -> Self {
        self.words[PC] = ip;
        self
    }

    /// The kernel takes a thread out of this trampoline in one step, so none is ever halfway.
    pub fn leave_trampoline(self, _trampoline: u64, _word: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        None
    }
}
