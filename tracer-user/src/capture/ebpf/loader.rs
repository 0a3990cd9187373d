//! Making aya's loader without the kernel's types.
//!
//! aya 0.14 parses all of them in `EbpfLoader::new`, which takes a third of tracer's start and 25 MiB, for relocations
//! that tracer does not have. It goes on without them if it cannot open their file. A newer aya can replace this.

use aya::EbpfLoader;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

pub fn new<'a>() -> EbpfLoader<'a> {
    let make = || {
        refuse_opens();
        EbpfLoader::new()
    };
    std::thread::scope(|scope| scope.spawn(make).join().expect("making a loader does not panic"))
}

/// For the calling thread alone, and for good. A failure only costs time.
fn refuse_opens() {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let _ = nix::sys::prctl::set_no_new_privs();
    // SAFETY: the kernel only reads the program, during the call.
    unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
}
