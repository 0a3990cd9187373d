//! Starting the command: a child that waits until tracer is ready, and then becomes the command.

use std::ffi::{CString, OsStr, OsString};
use std::fmt;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::{Caller, inherited, seccomp};

/// What the child reports in place of the error number of a failed `exec`.
const FILTER_REFUSED: i32 = -1;

pub struct Command {
    pub arguments: Vec<OsString>,
    pub caller: Caller,
}

impl Command {
    pub fn text(&self) -> Vec<String> {
        self.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
    }

    /// The existing files that its first word may stand for.
    pub fn programs(&self) -> impl Iterator<Item = PathBuf> {
        self.arguments.first().into_iter().flat_map(|name| programs(name))
    }
}

/// Where `execvp` would find something of this name.
fn programs(name: &OsStr) -> Vec<PathBuf> {
    let mut paths = if name.as_encoded_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(name)).collect()
    };
    paths.retain(|path: &PathBuf| path.exists());
    paths
}

/// The command never started.
#[derive(Debug)]
pub enum LaunchError {
    NotFound(String),
    NotExecutable(String, Errno),
    FilterRefused,
    /// A signal came first.
    Interrupted(i32),
}

impl LaunchError {
    /// As a shell would report it.
    pub fn status(&self) -> i32 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotExecutable(..) => 126,
            Self::FilterRefused => 125,
            Self::Interrupted(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotFound(name) if programs(name.as_ref()).iter().any(|path| path.is_file()) => {
                write!(formatter, "the interpreter of {name:?} was not found; check its #! line and its line endings")
            }
            Self::NotFound(name) => write!(formatter, "{name:?} was not found; {}", how_to_find(name)),
            Self::NotExecutable(name, cause) => {
                write!(formatter, "cannot run {name:?}: {}; check that it is an executable file", cause.desc())
            }
            Self::FilterRefused => write!(formatter, "the kernel refused the filter of --seccomp; leave --seccomp out"),
            Self::Interrupted(signal) => write!(formatter, "interrupted by signal {signal}"),
        }
    }
}

impl std::error::Error for LaunchError {}

/// What the name itself gives away comes before sudo, which is in use for most runs.
fn how_to_find(name: &str) -> String {
    let is_variable = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if Path::new(name).is_file() {
        format!("for the file in this folder, write ./{name}, or put its interpreter before it")
    } else if name.split_once('=').is_some_and(|(start, _)| is_variable(start)) {
        "no shell reads the command, so set a variable with: env NAME=VALUE COMMAND".to_owned()
    } else if name.contains(char::is_whitespace) {
        "if it is a whole command line, leave out the quotes, or put sh -c before them".to_owned()
    } else if name.contains('/') {
        "check the path".to_owned()
    } else if std::env::var_os("SUDO_UID").is_some() {
        "sudo resets PATH, so to keep yours, run: sudo env \"PATH=$PATH\" tracer ...".to_owned()
    } else {
        "check the name and PATH".to_owned()
    }
}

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
            let cause = command.caller.become_for_good().err().unwrap_or_else(|| {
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
