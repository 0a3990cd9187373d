//! The numbers of system calls.

use crate::call::{Call, OpenFlags, path};

/// Every call that is not [`Call::Other`] has a lower number.
pub const CALL_NUMBERS: u32 = 440;
pub const CLOSE: i64 = 3;

#[inline(always)]
pub const fn call(number: u32) -> Call {
    match number {
        9 => Call::Mmap,
        11 => Call::Munmap,
        25 => Call::Mremap,
        // mprotect, pkey_mprotect
        10 | 329 => Call::Mprotect,
        28 => Call::Madvise,
        12 => Call::Brk,
        30 => Call::Shmat,
        67 => Call::Shmdt,
        // read, pread
        0 | 17 => Call::Read,
        // readv, preadv, preadv2
        19 | 295 | 327 => Call::ReadVector,
        149 => Call::Mlock,
        325 => Call::Mlock2,
        151 => Call::Mlockall,
        150 => Call::Munlock,
        152 => Call::Munlockall,
        // sendto, sendmsg, vmsplice, sendmmsg
        44 | 46 | 278 | 307 => Call::Send,
        // mkdir, link, symlink, mknod, and the same with `at`
        83 | 86 | 88 | 133 | 258 | 265 | 266 | 259 => Call::MakeNode,
        // write, pwrite, writev, sendfile, pwritev, pwritev2
        1 | 18 | 20 | 40 | 296 | 328 => Call::Write { descriptor: 0 },
        // splice, copy_file_range
        275 | 326 => Call::Write { descriptor: 2 },
        285 => Call::Fallocate,
        // open, openat, openat2, creat, memfd_create
        2 => Call::Open(OpenFlags::Argument(1)),
        257 => Call::Open(OpenFlags::Argument(2)),
        437 => Call::Open(OpenFlags::Behind(2)),
        85 => Call::Open(OpenFlags::Creating),
        319 => Call::Open(OpenFlags::NewMemoryFile),
        // close, close_range, dup2, dup3
        3 | 436 | 33 | 292 => Call::Close,
        // ftruncate, shmctl
        77 | 31 => Call::Shrink,
        76 => Call::Truncate(path(None, 0)),
        // unlink, unlinkat, rename, renameat, renameat2
        87 => Call::Unlink { path: path(None, 0), flags: None },
        263 => Call::Unlink { path: path(Some(0), 1), flags: None },
        82 => Call::Unlink { path: path(None, 1), flags: None },
        264 => Call::Unlink { path: path(Some(2), 3), flags: None },
        316 => Call::Unlink { path: path(Some(2), 3), flags: Some(4) },
        21 => Call::Access { name: 0 },
        // faccessat, faccessat2
        269 | 439 => Call::Access { name: 1 },
        // execve, execveat
        59 => Call::Exec(path(None, 0)),
        322 => Call::Exec(path(Some(0), 1)),
        58 => Call::Vfork,
        56 => Call::Clone,
        435 => Call::Clone3,
        60 => Call::ExitThread,
        101 => Call::Ptrace,
        72 => Call::Fcntl,
        _ => Call::Other,
    }
}
