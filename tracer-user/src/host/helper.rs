//! Running tracer's own program again, for a job that needs a process of its own.

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::priority::spawn_background;

static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().expect("no thread panics with the lock")
}

pub struct Helper {
    /// The other end is its stdin.
    pub line: UnixStream,
    pub pid: u32,
    reaper: JoinHandle<()>,
}

impl Helper {
    /// Returns once it is gone.
    pub fn kill(self) {
        if let Some(&pid) = running().iter().find(|&&pid| pid == self.pid) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
        let _ = self.reaper.join();
    }
}

/// Starts the hidden command `name`.
///
/// The helper has neither tracer's name nor its process group, so what kills tracer does not reach it.
pub fn start(name: &str) -> Result<Helper> {
    let (line, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(name).arg(name).current_dir("/").process_group(0);
    // Whoever reads tracer's output waits for every copy of the pipe to close.
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    // With the lock, nobody finds the new process before it is listed.
    let mut listed = running();
    let mut helper = command.spawn().with_context(|| format!("cannot start tracer's {name}"))?;
    let pid = helper.id();
    listed.push(pid);
    drop(listed);
    let reaper = spawn_background("reaper", move || {
        let _ = helper.wait();
        running().retain(|&other| other != pid);
    })?;
    Ok(Helper { line, pid, reaper })
}

/// The helper's first step. Returns its end of the line.
pub fn enter(name: &CStr) -> Result<UnixStream> {
    rustix::thread::set_name(name)?;
    // SAFETY: it has opened nothing yet, so these are descriptors that tracer was started with.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Whether the process is tracer or one of its helpers.
pub fn is_own(pid: u32) -> bool {
    pid == std::process::id() || running().contains(&pid)
}
