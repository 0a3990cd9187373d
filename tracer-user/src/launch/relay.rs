//! Standing between the command and its caller without changing which signals the command gets.
//!
//! A signal for tracer alone must be passed on. One for the whole process group, from a terminal or a CI runner, has
//! reached the command already. Nothing in a signal says which it is, so an idle process in the group is asked.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp};

use super::waiter::Progress;
use crate::host::idle_fork::IdleFork;
use crate::host::signals::{STOPPING, Signals};

/// An idle process in tracer's group. It has the same signals blocked, and says which of them are pending.
pub struct Witness {
    _process: IdleFork,
    line: UnixStream,
}

impl Witness {
    pub fn start() -> Result<Self> {
        let (line, its_line) = UnixStream::pair()?;
        // SAFETY: `testify` makes only system calls.
        Ok(Self { _process: unsafe { IdleFork::start(c"signal-witness", its_line, testify) }?, line })
    }

    /// The kernel signals the younger members of a group first, so the witness has it by the time that tracer does.
    fn also_got(&mut self, signal: Signal) -> bool {
        let mut answer = [0];
        let _ = self.line.set_read_timeout(Some(std::time::Duration::from_secs(1)));
        self.line.write_all(&[signal as u8]).and_then(|()| self.line.read_exact(&mut answer)).is_ok() && answer[0] != 0
    }
}

/// The witness's side: it takes each signal that it is asked about, and answers whether there was one.
fn testify(mut line: UnixStream) {
    let mut asked = [0];
    while line.read_exact(&mut asked).is_ok() {
        let set: SigSet = Signal::try_from(i32::from(asked[0])).into_iter().collect();
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointers are to locals, or null where that is allowed.
        let pending = unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), &now) } > 0;
        let _ = line.write_all(&[pending.into()]);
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
