//! The steps of a seccomp filter, and installing one.
//!
//! seccompiler cannot serve: its filters kill a process that runs 32-bit code, and it installs them without `SPEC_ALLOW`.

use libc::{BPF_ABS, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use nix::errno::Errno;

/// Offsets in `struct seccomp_data`, for [`load`].
pub const NUMBER: u32 = 0;
pub const ARCHITECTURE: u32 = 4;
pub const ARGUMENTS: u32 = 16;

const fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

pub const fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Tests what was loaded against `value`, and skips this many steps unless that holds.
pub const fn unless(test: u32, value: u32, skipped: usize) -> sock_filter {
    assert!(skipped <= u8::MAX as usize);
    sock_filter { jf: skipped as u8, ..step(BPF_JMP | test, value) }
}

/// Ends the filter with a `SECCOMP_RET_` action.
pub const fn answer(action: u32) -> sock_filter {
    step(BPF_RET, action)
}

/// For the calling thread and what it starts, for good. It makes only raw system calls, so it may follow a `fork`.
pub fn install(steps: &[sock_filter]) -> nix::Result<()> {
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_ptr().cast_mut() };
    // Without this flag, some kernels slow a filtered process down with a guard against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, during the call.
    let set =
        || Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) });
    // Only root may keep the right to gain privileges.
    set().or_else(|_| nix::sys::prctl::set_no_new_privs().and_then(|()| set())).map(drop)
}
