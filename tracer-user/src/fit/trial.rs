//! One untraced run of the command under a real memory limit.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::host::cgroup::Cgroup;
use crate::host::signals::Signals;
use crate::launch::waiter::{self, Progress};
use crate::launch::{Command, LaunchError, Waiting};
use crate::profile::Exit;

const STDERR_TAIL_BYTES: u64 = 400;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// The kernel killed one of its processes for memory, whatever the command then reported.
    Killed,
    /// It ended badly by itself. `last_words` is the last line of its stderr.
    Failed {
        exit: Exit,
        last_words: String,
    },
    /// It was still running when the time was up.
    Stalled,
}

/// Fails unless limits can be set, and returns the highest one that can take effect.
pub fn check_limits_work(wanted_bytes: u64) -> Result<u64> {
    Ok(Cgroup::create(wanted_bytes)?.limit_bytes)
}

/// The command gets no input, its output is discarded, and whatever it leaves running is killed.
pub fn trial(command: &Command, limit_bytes: u64, patience: Duration) -> Result<Outcome> {
    let signals = Signals::ending()?;
    let cgroup = Cgroup::create(limit_bytes)?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    // A pipe would need a reader, and a file in memory would count against the limit.
    let mut stderr = tempfile::tempfile_in("/var/tmp").context("cannot make a file in /var/tmp")?;
    let child = Waiting::fork(command, Some([nothing.as_fd(), nothing.as_fd(), stderr.as_fd()]), &[])?;
    cgroup.add(child.pid())?;
    let (mut progress, _) = waiter::watch(child.pid(), None)?;
    let running = child.release();
    let ended = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (signals, deadline) = (signals.listen()?, tokio::time::Instant::now() + patience);
        loop {
            tokio::select! {
                signal = signals.next() => return Err(LaunchError::Interrupted(signal?.0 as i32).into()),
                () = tokio::time::sleep_until(deadline) => return anyhow::Ok(None),
                change = progress.recv() => if let Progress::Ended(status) = change.context("lost track of the command")? {
                    return Ok(Some(Exit::from_wait_status(status)));
                },
            }
        }
    });
    let killed = cgroup.oom_kills() > 0;
    cgroup.kill_all();
    Ok(match ended? {
        _ if killed => Outcome::Killed,
        None => Outcome::Stalled,
        Some(exit) if exit.code == Some(0) => Outcome::Passed,
        Some(exit) => match running.started() {
            Err(error) => Outcome::Failed { exit, last_words: error.to_string() },
            Ok(()) => Outcome::Failed { exit, last_words: last_line(&mut stderr)? },
        },
    })
}

fn last_line(file: &mut File) -> Result<String> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(STDERR_TAIL_BYTES)))?;
    file.read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim().lines().last().unwrap_or_default().to_owned())
}
