//! Making aya's loader without the kernel's types.
//!
//! aya 0.14 parses all of them in `EbpfLoader::new`, which takes a third of tracer's start and 25 MiB, for relocations
//! that tracer does not have. It goes on without them if it cannot open their file. A newer aya can replace this.

use aya::EbpfLoader;
use libc::{BPF_JEQ, ENOENT, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SYS_openat, sock_filter};

use crate::host::seccomp::{self, NUMBER, answer, load, unless};

const REFUSE_OPENS: [sock_filter; 4] = [
    load(NUMBER),
    unless(BPF_JEQ, SYS_openat as u32, 1),
    answer(SECCOMP_RET_ERRNO | ENOENT as u32),
    answer(SECCOMP_RET_ALLOW),
];

pub fn new<'a>() -> EbpfLoader<'a> {
    let make = || {
        // It ends with this thread, and a failure only costs time.
        let _ = seccomp::install(&REFUSE_OPENS);
        EbpfLoader::new()
    };
    std::thread::scope(|scope| scope.spawn(make).join().expect("making a loader does not panic"))
}
