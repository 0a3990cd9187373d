//! Standing between the command and its caller without changing which signals the command gets.
//!
//! A signal for tracer alone must be passed on. One for the whole process group, from a terminal or a CI runner, has
//! reached the command already. Nothing in a signal says which it is, so an idle process in the group is asked.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpgrp, tcgetpgrp};
use tokio::io::unix::AsyncFd;

use super::pollable;
use super::waiter::Progress;

/// The signals that end an `attach`.
const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
const STOPPING: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
const OTHERS: [Signal; 5] = [Signal::SIGCONT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM, Signal::SIGWINCH];

/// Blocks signals so that they can be read. It must come before any thread is started, since threads inherit that.
pub struct Signals {
    descriptor: SignalFd,
    previous_mask: SigSet,
}

impl Signals {
    pub fn ending() -> Result<Self> {
        Self::block(ENDING)
    }

    pub fn relayed() -> Result<Self> {
        Self::block(ENDING.into_iter().chain(STOPPING).chain(OTHERS))
    }

    pub fn block(signals: impl IntoIterator<Item = Signal>) -> Result<Self> {
        let set = SigSet::from_iter(signals);
        let previous_mask = set.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
        Ok(Self {
            descriptor: SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            previous_mask,
        })
    }

    /// One that is pending, without waiting.
    pub fn take(&self) -> Option<Signal> {
        Signal::try_from(self.descriptor.read_signal().ok()??.ssi_signo as i32).ok()
    }

    /// Stops tracer as this signal would if it were not blocked, and returns when tracer goes on.
    pub fn stop_by(signal: Signal) {
        let set = SigSet::from(signal);
        let _ = raise(signal).and_then(|()| set.thread_unblock()).and_then(|()| set.thread_block());
    }

    /// To be called inside the runtime.
    pub fn listen(&self) -> Result<Listener<'_>> {
        Ok(Listener { ready: pollable(&self.descriptor)?, descriptor: &self.descriptor })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // What came for the command while it was ending must not cost the report.
        while self.take().is_some() {}
        let _ = self.previous_mask.thread_set_mask();
    }
}

pub struct Listener<'a> {
    ready: AsyncFd<OwnedFd>,
    descriptor: &'a SignalFd,
}

impl Listener<'_> {
    /// The next signal, and the process that sent it.
    pub async fn next(&self) -> Result<(Signal, u32)> {
        loop {
            let mut ready = self.ready.readable().await?;
            match self.descriptor.read_signal()? {
                Some(info) => return Ok((Signal::try_from(info.ssi_signo as i32)?, info.ssi_pid)),
                None => ready.clear_ready(),
            }
        }
    }
}

/// An idle process in tracer's group. It has the same signals blocked, and says which of them are pending.
pub struct Witness {
    pid: Pid,
    line: UnixStream,
}

impl Witness {
    pub fn start() -> Result<Self> {
        let (line, mut own_line) = UnixStream::pair()?;
        // SAFETY: the child allocates nothing and makes only async-signal-safe calls.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("cannot start a process")? {
            return Ok(Self { pid: child, line });
        }
        // SAFETY: the child never returns, so nothing uses the closed descriptors, and the pointers are to locals.
        unsafe {
            // Under another name, `pkill tracer` is a signal for tracer alone.
            libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
            let kept = own_line.as_raw_fd() as u32;
            libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
            libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
            let mut asked = [0];
            while own_line.read_exact(&mut asked).is_ok() {
                let set: SigSet = Signal::try_from(i32::from(asked[0])).into_iter().collect();
                let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
                let pending = libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), &now) > 0;
                let _ = own_line.write_all(&[pending.into()]);
            }
            libc::_exit(0)
        }
    }

    /// The kernel signals the younger members of a group first, so the witness has it by the time that tracer does.
    fn also_got(&mut self, signal: Signal) -> bool {
        let mut answer = [0];
        let _ = self.line.set_read_timeout(Some(std::time::Duration::from_secs(1)));
        self.line.write_all(&[signal as u8]).and_then(|()| self.line.read_exact(&mut answer)).is_ok() && answer[0] != 0
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}

/// Passes signals on to the command, and stops tracer along with it so that the shell sees the job stop.
pub struct Relay {
    command: Pid,
    witness: Witness,
    /// tracer must not stop before the command has: under ptrace, the command needs tracer to take its signal.
    stop_asked: Option<Signal>,
    command_stopped: bool,
}

impl Relay {
    pub fn new(command: u32, witness: Witness) -> Self {
        Self { command: Pid::from_raw(command as i32), witness, stop_asked: None, command_stopped: false }
    }

    pub fn signal(&mut self, signal: Signal, sender: u32) {
        let has_it = self.witness.also_got(signal) && getpgid(Some(self.command)) == Ok(getpgrp());
        if !has_it && sender != self.command.as_raw() as u32 {
            let _ = kill(self.command, signal);
        }
        if STOPPING.contains(&signal) || signal == Signal::SIGCONT {
            self.stop_asked = Some(signal).filter(|signal| STOPPING.contains(signal));
            self.stop_if_due();
        }
    }

    pub fn progress(&mut self, progress: Progress) {
        self.command_stopped = matches!(progress, Progress::Stopped(_));
        // An editor that has the terminal reads Ctrl-Z itself, and stops only its own process.
        if progress == Progress::Stopped(libc::SIGTSTP) && tcgetpgrp(std::io::stdin()) == Ok(getpgrp()) {
            self.stop_asked = Some(Signal::SIGTSTP);
        }
        self.stop_if_due();
    }

    fn stop_if_due(&mut self) {
        let Some(signal) = self.stop_asked.take_if(|_| self.command_stopped) else { return };
        Signals::stop_by(signal);
        self.command_stopped = false;
    }
}
