//! `--seccomp`: a filter that stops the command only at the system calls that matter.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};
use nix::errno::Errno;

use super::calls::{FOLLOWED, OPENS, WRITING};
use crate::capture::tracee::X86_64;

/// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

const LENGTH: usize = 3 + FOLLOWED.len() + 3 * OPENS.len() + 2;
const ALLOW: usize = LENGTH - 2;
const STOP: usize = LENGTH - 1;

static PROGRAM: [sock_filter; LENGTH] = {
    let mut program = [plain(BPF_RET, libc::SECCOMP_RET_ALLOW); LENGTH];
    program[0] = load(ARCHITECTURE);
    program[1] = branch(1, BPF_JEQ, X86_64, 2, ALLOW);
    program[2] = load(NUMBER);
    let mut at = 3;
    while at < 3 + FOLLOWED.len() {
        program[at] = branch(at, BPF_JEQ, FOLLOWED[at - 3] as u32, STOP, at + 1);
        at += 1;
    }
    while at < ALLOW {
        let (number, flags) = OPENS[(at - 3 - FOLLOWED.len()) / 3];
        program[at] = branch(at, BPF_JEQ, number as u32, at + 1, at + 3);
        program[at + 1] = load(ARGUMENTS + 8 * flags as u32);
        program[at + 2] = branch(at + 2, BPF_JSET, WRITING as u32, STOP, ALLOW);
        at += 3;
    }
    program[STOP] = plain(BPF_RET, libc::SECCOMP_RET_TRACE);
    program
};

const fn plain(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

const fn load(offset: u32) -> sock_filter {
    plain(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// The instruction for position `at`, which goes on at position `yes` or `no`.
const fn branch(at: usize, test: u32, k: u32, yes: usize, no: usize) -> sock_filter {
    sock_filter { jt: (yes - at - 1) as u8, jf: (no - at - 1) as u8, ..plain(BPF_JMP | test, k) }
}

/// For the child between `fork` and `exec`: it makes only raw system calls.
pub fn install() -> nix::Result<()> {
    let program = libc::sock_fprog { len: LENGTH as u16, filter: PROGRAM.as_ptr().cast_mut() };
    // Without this flag, some kernels slow a filtered process down with a guard against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which is static.
    let set =
        || Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) });
    // Only root may keep the right to gain privileges.
    set().or_else(|_| nix::sys::prctl::set_no_new_privs().and_then(|()| set())).map(drop)
}
