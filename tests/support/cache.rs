//! Keeping a file in the page cache, on a machine that reclaims pages though it has memory to spare.

use std::ffi::c_void;
use std::fs::File;
use std::path::Path;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mlock, mmap, munmap};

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
        // Other users may lock only a few MiB.
        assert!(locked.is_ok() || !nix::unistd::geteuid().is_root(), "{locked:?}");
        Self { start, bytes }
    }
}

impl Drop for Cached {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping.
        unsafe { munmap(self.start, self.bytes) }.unwrap();
    }
}
