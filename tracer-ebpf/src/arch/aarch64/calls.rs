//! The numbers of system calls. Of those that take a path, there are only the forms with `at`.

use crate::call::{Call, OpenFlags, path};

/// Every call that is not [`Call::Other`] has a lower number.
pub const CALL_NUMBERS: u32 = 440;
pub const CLOSE: i64 = 57;

#[inline(always)]
pub const fn call(number: u32) -> Call {
    match number {
        222 => Call::Mmap,
        215 => Call::Munmap,
        216 => Call::Mremap,
        // mprotect, pkey_mprotect
        226 | 288 => Call::Mprotect,
        233 => Call::Madvise,
        214 => Call::Brk,
        196 => Call::Shmat,
        197 => Call::Shmdt,
        // read, pread
        63 | 67 => Call::Read,
        // readv, preadv, preadv2
        65 | 69 | 286 => Call::ReadVector,
        228 => Call::Mlock,
        284 => Call::Mlock2,
        230 => Call::Mlockall,
        229 => Call::Munlock,
        231 => Call::Munlockall,
        // sendto, sendmsg, vmsplice, sendmmsg
        206 | 211 | 75 | 269 => Call::Send,
        // mknodat, mkdirat, symlinkat, linkat
        33 | 34 | 36 | 37 => Call::MakeNode,
        // write, pwrite, writev, sendfile, pwritev, pwritev2
        64 | 68 | 66 | 71 | 70 | 287 => Call::Write { descriptor: 0 },
        // splice, copy_file_range
        76 | 285 => Call::Write { descriptor: 2 },
        47 => Call::Fallocate,
        // openat, openat2, memfd_create
        56 => Call::Open(OpenFlags::Argument(2)),
        437 => Call::Open(OpenFlags::Behind(2)),
        279 => Call::Open(OpenFlags::NewMemoryFile),
        // close, close_range, dup3
        57 | 436 | 24 => Call::Close,
        // ftruncate, shmctl
        46 | 195 => Call::Shrink,
        45 => Call::Truncate(path(None, 0)),
        // unlinkat, renameat, renameat2
        35 => Call::Unlink { path: path(Some(0), 1), flags: None },
        38 => Call::Unlink { path: path(Some(2), 3), flags: None },
        276 => Call::Unlink { path: path(Some(2), 3), flags: Some(4) },
        // faccessat, faccessat2
        48 | 439 => Call::Access { name: 1 },
        // execve, execveat
        221 => Call::Exec(path(None, 0)),
        281 => Call::Exec(path(Some(0), 1)),
        220 => Call::Clone,
        435 => Call::Clone3,
        93 => Call::ExitThread,
        117 => Call::Ptrace,
        25 => Call::Fcntl,
        _ => Call::Other,
    }
}
