//! `--seccomp`: a filter that stops the command only at the system calls that matter.

use libc::{BPF_JEQ, BPF_JSET, SECCOMP_RET_ALLOW, SECCOMP_RET_TRACE, sock_filter};
use tracer_ebpf::arch::{CALL_NUMBERS, call};
use tracer_ebpf::call::{Call, OpenFlags};

use super::calls::WRITING;
use crate::arch::AUDIT_ARCH;
use crate::host::seccomp::{ARCHITECTURE, ARGUMENTS, NUMBER, answer, load, unless};

pub fn filter() -> Vec<sock_filter> {
    let (allow, stop) = (answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_TRACE));
    let mut steps = vec![load(NUMBER)];
    for number in 0..CALL_NUMBERS {
        let verdict = match call(number) {
            Call::Open(OpenFlags::Argument(flags)) => {
                vec![
                    load(ARGUMENTS + 8 * u32::from(flags)),
                    unless(BPF_JSET, WRITING as u32 | libc::O_CREAT as u32, 1),
                    stop,
                    allow,
                ]
            }
            Call::Fcntl => vec![load(ARGUMENTS + 8), unless(BPF_JEQ, libc::F_SETPIPE_SZ as u32, 1), stop, allow],
            Call::Clone => vec![load(ARGUMENTS), unless(BPF_JSET, libc::CLONE_THREAD as u32, 1), allow, stop],
            // What these add is found at the next reading.
            Call::Read | Call::ReadVector | Call::Send | Call::Write { .. } => continue,
            Call::ExitThread | Call::Other => continue,
            _ => vec![stop],
        };
        steps.push(unless(BPF_JEQ, number, verdict.len()));
        steps.extend(verdict);
    }
    [&[load(ARCHITECTURE), unless(BPF_JEQ, AUDIT_ARCH, steps.len())], &steps[..], &[allow]].concat()
}
