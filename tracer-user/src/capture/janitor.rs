//! A process that removes a cgroup if tracer is killed before it can.

use std::ffi::CString;
use std::io::{PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setpgid};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// It idles until tracer is gone, waits for the cgroup to empty, removes it and exits. Dropping this dismisses it.
pub struct Janitor {
    pid: Pid,
    /// The kernel closes it when tracer dies.
    _lifeline: PipeWriter,
}

impl Janitor {
    /// To be called before the cgroup is made, so that it is never without one.
    pub fn start(cgroup: &Path) -> Result<Self> {
        let cgroup = CString::new(cgroup.as_os_str().as_bytes())?;
        let (mut tracer, lifeline) = std::io::pipe()?;
        // SAFETY: the child allocates nothing and makes only async-signal-safe calls.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? {
            let janitor = Self { pid: child, _lifeline: lifeline };
            // A CI runner kills the job's whole process group.
            setpgid(child, child)?;
            return Ok(janitor);
        }
        // SAFETY: the child never returns, so nothing uses the closed descriptors, and the strings end with a zero.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"cgroup-janitor".as_ptr());
            libc::chdir(c"/".as_ptr());
            // Whoever reads tracer's output waits for every copy of the pipe to close.
            let kept = tracer.as_raw_fd() as u32;
            libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
            libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
            let _ = SigSet::empty().thread_set_mask();
            let _ = tracer.read_exact(&mut [0]);
            let mut pause = Duration::from_millis(1);
            while Errno::result(libc::rmdir(cgroup.as_ptr())) == Err(Errno::EBUSY) {
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            libc::_exit(0)
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}
