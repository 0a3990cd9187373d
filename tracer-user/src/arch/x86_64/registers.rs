//! The registers of a thread that is stopped under ptrace.

use nix::sys::ptrace;
use nix::unistd::Pid;
use tracer_ebpf::arch::Registers;
use tracer_ebpf::call::Call;

const CODE_SEGMENT_32: u64 = 0x23;
/// From Linux 6.11 the trampoline of return probes makes a system call, and goes on at this offset with `pop r11; pop rcx; ret`.
const AFTER_CALL: u64 = 13;

#[derive(Clone, Copy)]
pub struct UserRegisters(libc::user_regs_struct);

impl UserRegisters {
    pub fn read(thread: Pid) -> nix::Result<Self> {
        ptrace::getregs(thread).map(Self)
    }

    pub fn write(self, thread: Pid) -> nix::Result<()> {
        ptrace::setregs(thread, self.0)
    }

    pub fn ip(&self) -> u64 {
        self.0.rip
    }

    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    pub fn is_32_bit(&self) -> bool {
        self.0.cs == CODE_SEGMENT_32
    }

    /// The system call that the thread is in, with its arguments. If it has just left that, the first may be gone.
    pub fn call(&self) -> (Call, [u64; 6]) {
        let Self(user) = self;
        (tracer_ebpf::arch::call(user.orig_rax as u32), [user.rdi, user.rsi, user.rdx, user.r10, user.r8, user.r9])
    }

    /// At a stop for a system call: whether the call has yet to run.
    pub fn is_entering_call(&self) -> bool {
        self.0.rax as i64 == -i64::from(libc::ENOSYS)
    }

    /// Where unwinding starts, for a thread in a system call.
    pub fn for_unwinding(&self) -> Registers {
        Registers::calling(self.0.rip, self.0.rsp, self.0.rbp, self.0.rbx)
    }

    pub fn with_ip(self, rip: u64) -> Self {
        Self(libc::user_regs_struct { rip, ..self.0 })
    }

    /// The registers after the trampoline's last instructions, if the thread is at one of them.
    pub fn leave_trampoline(self, trampoline: u64, word: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let Self(user) = self;
        // The system call leaves its return address in rcx, which confirms that the code is as expected.
        let popped = match user.rip.wrapping_sub(trampoline + AFTER_CALL) {
            _ if trampoline == 0 => return None,
            0 if user.rcx == trampoline + AFTER_CALL => 0,
            2 if user.rcx == trampoline + AFTER_CALL => 1,
            3 if Some(user.rcx) == word(user.rsp - 8) => 2,
            _ => return None,
        };
        let saved = user.rsp - 8 * popped;
        let (r11, rcx, rip) = (word(saved)?, word(saved + 8)?, word(saved + 16)?);
        Some(Self(libc::user_regs_struct { r11, rcx, rip, rsp: saved + 24, ..user }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trampoline_is_left_only_after_its_system_call() {
        const TRAMPOLINE: u64 = 0x7000;
        let leave = |offset: u64, rsp: u64, rcx: u64| {
            // SAFETY: registers are plain integers.
            let user = libc::user_regs_struct { rip: TRAMPOLINE + offset, rsp, rcx, ..unsafe { std::mem::zeroed() } };
            let word = |address: u64| [11, 22, 0x1234].get(address.checked_sub(800)? as usize / 8).copied();
            UserRegisters(user)
                .leave_trampoline(TRAMPOLINE, word)
                .map(|UserRegisters(user)| (user.r11, user.rcx, user.rip, user.rsp))
        };
        let after_call = TRAMPOLINE + 13;
        for left in [leave(13, 800, after_call), leave(15, 808, after_call), leave(16, 816, 22)] {
            assert_eq!(left, Some((11, 22, 0x1234, 824)));
        }
        assert_eq!([leave(11, 800, after_call), leave(13, 800, 0), leave(128, 800, after_call)], [None; 3]);
    }
}
