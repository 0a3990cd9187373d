//! A process that removes a cgroup if tracer is killed before it can.

use std::ffi::{CStr, CString};
use std::io::{PipeReader, PipeWriter, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::unistd::{chdir, setpgid};

use crate::host::idle_fork::IdleFork;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// It idles until tracer is gone, waits for the cgroup to empty, removes it and exits. Dropping this dismisses it.
pub struct Remover {
    _process: IdleFork,
    /// The kernel closes it when tracer dies.
    _lifeline: PipeWriter,
}

impl Remover {
    /// To be called before the cgroup is made, so that it is never without one.
    pub fn start(cgroup: &Path) -> Result<Self> {
        let cgroup = CString::new(cgroup.as_os_str().as_bytes())?;
        let (tracer, lifeline) = std::io::pipe()?;
        // SAFETY: `tidy_after` makes only system calls.
        let process = unsafe { IdleFork::start(c"cgroup-remover", tracer, |tracer| tidy_after(tracer, &cgroup)) }?;
        // A CI runner kills the job's whole process group.
        setpgid(process.pid(), process.pid())?;
        Ok(Self { _process: process, _lifeline: lifeline })
    }
}

fn tidy_after(mut tracer: PipeReader, cgroup: &CStr) {
    let _ = chdir(c"/");
    let _ = SigSet::empty().thread_set_mask();
    let _ = tracer.read_exact(&mut [0]);
    let mut pause = Duration::from_millis(1);
    // SAFETY: the path ends with a zero.
    while Errno::result(unsafe { libc::rmdir(cgroup.as_ptr()) }) == Err(Errno::EBUSY) {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
