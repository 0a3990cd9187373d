//! Giving up every right, in a helper that reads the target's files.

use anyhow::Result;
use libc::{BPF_JEQ, BPF_JSET, ENOSYS, EPERM, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO};
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::seccomp::{self, ARCHITECTURE, NUMBER, answer, load, unless};
use crate::arch::AUDIT_ARCH;

const NOBODY: u32 = 65534;

/// Enough to use the descriptors that it is given, memory and threads.
#[rustfmt::skip]
const ALLOWED_CALLS: [libc::c_long; 34] = {
    use libc::*;
    [
        SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_close, SYS_fstat, SYS_statx, SYS_fcntl, SYS_memfd_create,
        SYS_recvmsg, SYS_sendmsg, SYS_recvfrom, SYS_sendto,
        SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
        SYS_futex, SYS_rseq, SYS_set_robust_list, SYS_sched_yield, SYS_sched_setscheduler,
        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_gettid,
        SYS_clock_gettime, SYS_getrandom, SYS_exit, SYS_exit_group,
    ]
};

/// To be called while the process has one thread. It then ends with the thread that started it.
pub fn confine(most_memory_bytes: u64) -> Result<()> {
    let most = process::getrlimit(Resource::As).current.map_or(most_memory_bytes, |now| now.min(most_memory_bytes));
    process::setrlimit(Resource::As, Rlimit { current: Some(most), maximum: Some(most) })?;
    // Only root can, and only where there is such a user.
    let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    let _ = thread::set_thread_groups(&[]);
    let _ = thread::set_thread_res_gid(group, group, group).and_then(|()| thread::set_thread_res_uid(user, user, user));
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    thread::set_no_new_privs(true)?;
    // A crash is one of its answers, and leaves no core.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;

    let (allow, refuse) = (answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_ERRNO | EPERM as u32));
    let mut calls = vec![load(NUMBER)];
    calls.extend(ALLOWED_CALLS.into_iter().flat_map(|call| [unless(BPF_JEQ, call as u32, 1), allow]));
    // `clone3` hides its flags, and the C library falls back on `clone`.
    calls.extend([unless(BPF_JEQ, libc::SYS_clone3 as u32, 1), answer(SECCOMP_RET_ERRNO | ENOSYS as u32)]);
    // It may start threads but no processes, and `abort` may signal the process itself.
    let by_first_argument =
        [(libc::SYS_clone, BPF_JSET, libc::CLONE_THREAD as u32), (libc::SYS_tgkill, BPF_JEQ, std::process::id())];
    for (call, test, value) in by_first_argument {
        calls.extend([
            unless(BPF_JEQ, call as u32, 4),
            load(seccomp::ARGUMENTS),
            unless(test, value, 1),
            allow,
            refuse,
        ]);
    }
    // A sandbox around tracer may refuse another filter.
    let _ = seccomp::install(
        &[&[load(ARCHITECTURE), unless(BPF_JEQ, AUDIT_ARCH, calls.len())], &calls[..], &[refuse]].concat(),
    );
    Ok(())
}
