//! `--seccomp`: a filter that stops the command only at the system calls that matter.

use libc::{BPF_JEQ, BPF_JSET, sock_filter};

use super::calls::{FOLLOWED, OPENS, WRITING};
use crate::capture::seccomp::{self, ARCHITECTURE, ARGUMENTS, NUMBER, answer, branch, load};
use crate::capture::tracee::X86_64;

const LENGTH: usize = 3 + FOLLOWED.len() + 3 * OPENS.len() + 2;
const ALLOW: usize = LENGTH - 2;
const STOP: usize = LENGTH - 1;

static PROGRAM: [sock_filter; LENGTH] = {
    let mut program = [answer(libc::SECCOMP_RET_ALLOW); LENGTH];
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
    program[STOP] = answer(libc::SECCOMP_RET_TRACE);
    program
};

/// For the child between `fork` and `exec`.
pub fn install() -> nix::Result<()> {
    seccomp::install(&PROGRAM)
}
