//! An idle fork of tracer, for a job that no thread can do.

use std::ffi::CStr;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

/// Dropping this kills the process.
pub struct IdleFork(Pid);

impl IdleFork {
    /// The process runs `work` and exits. `line` is the only descriptor that it keeps.
    ///
    /// # Safety
    ///
    /// `work` must allocate nothing, make only async-signal-safe calls, and use no other descriptor.
    pub unsafe fn start<Line: AsRawFd>(name: &CStr, line: Line, work: impl FnOnce(Line)) -> Result<Self> {
        // SAFETY: the child allocates nothing and makes only async-signal-safe calls.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? {
            return Ok(Self(child));
        }
        // SAFETY: the child never returns, so nothing uses the closed descriptors, and the name ends with a zero.
        unsafe {
            // Under another name, `pkill tracer` does not reach it.
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            // Whoever reads tracer's output waits for every copy of the pipe to close.
            let kept = line.as_raw_fd() as u32;
            libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
            libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
            work(line);
            libc::_exit(0)
        }
    }

    /// For work that ends by itself.
    pub fn wait(self) {
        let _ = waitpid(std::mem::ManuallyDrop::new(self).0, None);
    }

    pub fn pid(&self) -> Pid {
        self.0
    }
}

impl Drop for IdleFork {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGKILL);
        let _ = waitpid(self.0, None);
    }
}
