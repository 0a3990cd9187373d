//! Keeping a file in the page cache, on a machine that reclaims pages though it has memory to spare.

use std::ffi::c_void;
use std::fs::File;
use std::path::Path;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mlock, mmap, munmap};

use super::registry::is_strict;

/// While the test holds this lock, no process loses a page of the file. The lock is in none of a target's figures.
#[must_use]
pub struct Cached {
    start: *mut c_void,
    bytes: usize,
}

impl Cached {
    pub fn new(path: &Path) -> Self {
        let file = File::open(path).unwrap();
        let bytes = file.metadata().unwrap().len() as usize;
        // SAFETY: the kernel picks a free address, and nothing reads through it.
        let start = unsafe { mmap(null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED, &file, 0) }.unwrap();
        // SAFETY: this is the mapping above.
        let locked = unsafe { mlock(start, bytes) };
        // More than a few MiB take CAP_IPC_LOCK. On most machines the pages stay without a lock.
        assert!(locked.is_ok() || !is_strict(), "{locked:?}");
        Self { start, bytes }
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping.
        unsafe { munmap(self.start, self.bytes) }.unwrap();
    }
}
