//! Starting the command: a child that waits until tracer is ready, and then becomes the command.

use std::ffi::{CString, OsString};
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::command::{Command, LaunchError, programs};
use super::inherited;
use crate::host::seccomp;

/// What the child reports in place of the error number of a failed `exec`.
const FILTER_REFUSED: i32 = -1;

/// A child that has not run the command yet. If this is dropped, it never will.
pub struct Waiting {
    pid: Pid,
    name: String,
    filtered: bool,
    go: Option<PipeWriter>,
    failure: Option<PipeReader>,
}

pub struct Running {
    name: String,
    failure: PipeReader,
}

fn c_strings(strings: impl Iterator<Item = OsString>) -> Result<(Vec<CString>, Vec<*const libc::c_char>)> {
    let strings = strings.map(|string| CString::new(string.into_vec())).collect::<Result<Vec<_>, _>>()?;
    let pointers = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
    Ok((strings, pointers))
}

impl Waiting {
    /// `streams` replace the command's stdin, stdout and stderr. `filter` is for [`Self::filter_calls`].
    pub fn fork(command: &Command, streams: Option<[BorrowedFd; 3]>, filter: &[libc::sock_filter]) -> Result<Self> {
        let (_arguments, argv) = c_strings(command.arguments.iter().cloned())?;
        let assignments =
            command.caller.environment().into_iter().map(|(name, value)| [name, value].join("=".as_ref()));
        let (_environment, envp) = c_strings(assignments)?;
        let ((mut wait, go), (failure, mut report)) = (std::io::pipe()?, std::io::pipe()?);
        let inherited = inherited::get();
        // SAFETY: the child allocates nothing and makes only async-signal-safe calls.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? {
            return Ok(Self {
                pid: child,
                name: command.text().swap_remove(0),
                filtered: false,
                go: Some(go),
                failure: Some(failure),
            });
        }
        drop(go);
        let mut filtered = [0];
        if wait.read_exact(&mut filtered).is_ok() {
            if filtered == [1] && seccomp::install(filter).is_err() {
                let _ = report.write_all(&FILTER_REFUSED.to_ne_bytes());
                // SAFETY: it ends the child without running the parent's destructors.
                unsafe { libc::_exit(127) }
            }
            let cause = command
                .caller
                .become_for_good()
                .err()
                .map(|cause| Errno::from_raw(cause.raw_os_error()))
                .unwrap_or_else(|| {
                    inherited.restore();
                    for (stream, replacement) in (0..).zip(streams.into_iter().flatten()) {
                        // SAFETY: nothing in the child owns its standard streams.
                        unsafe { libc::dup2(replacement.as_raw_fd(), stream) };
                    }
                    // SAFETY: both lists end with a null pointer, and their strings are still alive.
                    unsafe { libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr()) };
                    Errno::last()
                });
            let _ = report.write_all(&(cause as i32).to_ne_bytes());
        }
        // SAFETY: it ends the child without running the parent's destructors.
        unsafe { libc::_exit(127) }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// The child will install the filter of `--seccomp`. It must be under ptrace.
    pub fn filter_calls(&mut self) {
        self.filtered = true;
    }

    pub fn release(mut self) -> Running {
        // If the child has been killed, whoever waits for it finds out.
        let _ = self.go.take().map(|mut go| go.write_all(&[self.filtered.into()]));
        Running { name: std::mem::take(&mut self.name), failure: self.failure.take().expect("it is released once") }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if self.go.take().is_some() {
            let _ = waitpid(self.pid, None);
        }
    }
}

impl Running {
    /// To be called once the child has ended: whether it got as far as the command.
    pub fn started(mut self) -> Result<(), LaunchError> {
        let mut cause = [0; 4];
        match self.failure.read_exact(&mut cause).map(|()| i32::from_ne_bytes(cause)) {
            Err(_) => Ok(()),
            Ok(FILTER_REFUSED) => Err(LaunchError::FilterRefused),
            Ok(libc::ENOENT) => Err(LaunchError::NotFound(self.name)),
            // One folder on PATH that the caller may not search is enough for this error.
            Ok(libc::EACCES) if !self.name.contains('/') && programs(self.name.as_ref()).is_empty() => {
                Err(LaunchError::NotFound(self.name))
            }
            Ok(cause) => Err(LaunchError::NotExecutable(self.name, Errno::from_raw(cause))),
        }
    }
}
