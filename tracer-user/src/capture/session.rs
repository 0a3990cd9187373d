//! A trace from start to finish: of a command, or of a running process.

use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;

use super::cgroup::Cgroup;
use super::collector::{Collector, on_own_thread};
use super::launch::{Command, LaunchError, Waiting};
use super::signals::{Relay, Signals, Witness};
use super::waiter::Progress;
use super::{Observer, Options, inherited, now_ns, pollable, snapshot};
use crate::profile::{Exit, Mode, Profile};

/// Runs the command and traces it with its descendants, until its first process ends.
pub fn run(command: &Command, options: &Options, observer: &mut dyn Observer) -> Result<Profile> {
    inherited::get().depart();
    let cgroup = options.memory_limit_bytes.map(Cgroup::create).transpose()?;
    let options = Options { memory_limit_bytes: cgroup.as_ref().map(|cgroup| cgroup.limit_bytes), ..options.clone() };
    let signals = Signals::relayed()?;
    let mut child = Waiting::fork(command, None)?;
    let mut relay = Relay::new(child.pid(), Witness::start()?);
    on_own_thread(async || {
        let mut collector = Collector::new(Mode::Run, command.text(), &options, observer)?;
        cgroup.iter().try_for_each(|cgroup| cgroup.add(child.pid()))?;
        let mut progress = collector.backend.follow(&mut child, &options)?;
        let signals = signals.listen()?;
        let running = child.release();
        let ended = collector.collect_until(async {
            loop {
                tokio::select! {
                    signal = signals.next() => signal.map(|(signal, sender)| relay.signal(signal, sender))?,
                    change = progress.recv() => match change.context("lost track of the command")? {
                        Progress::Ended(status) => return Ok(Exit::from_wait_status(status)),
                        change => relay.progress(change),
                    },
                }
            }
        });
        let (exit, end_ns) = (ended.await?, now_ns());
        running.started()?;
        collector.stop()?;
        match exit.signal {
            _ if collector.model.has_started() => collector.profile(Some(exit), end_ns),
            Some(libc::SIGKILL) if cgroup.as_ref().is_some_and(|cgroup| cgroup.oom_kills() > 0) => {
                bail!("the memory limit is too small to start any program; raise it")
            }
            Some(signal) => Err(LaunchError::Interrupted(signal).into()),
            None => bail!("the kernel reported nothing about the command; try a larger --buffer-size"),
        }
    })
}

/// Traces a running process with its descendants, until it ends, the time is up or a signal arrives.
pub fn attach(pid: u32, duration: Option<Duration>, options: &Options, observer: &mut dyn Observer) -> Result<Profile> {
    ensure!(pid != std::process::id(), "{pid} is tracer itself");
    let process = open_process(pid)?;
    let command = snapshot::command(pid).to_vec();
    let signals = Signals::ending()?;
    on_own_thread(async || {
        let mut collector = Collector::new(Mode::Attach, command, options, observer)?;
        collector.backend.attach(pid, &mut collector.model)?;
        ensure!(
            collector.model.has_started(),
            "process {pid} has no memory to trace: it has ended, or is a kernel thread"
        );
        collector.observer.attached(pid);
        let (signals, process) = (signals.listen()?, pollable(&process)?);
        let ended = collector.collect_until(async {
            tokio::select! {
                signal = signals.next() => signal.map(drop),
                exited = process.readable() => Ok(exited.map(drop)?),
                () = tokio::time::sleep(duration.unwrap_or_default()), if duration.is_some() => Ok(()),
            }
        });
        ended.await?;
        let end_ns = now_ns();
        collector.stop()?;
        collector.profile(None, end_ns)
    })
}

/// A descriptor that becomes readable when the process ends.
fn open_process(pid: u32) -> Result<OwnedFd> {
    // SAFETY: it takes only integers.
    match Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) }) {
        // SAFETY: the call has made this descriptor.
        Ok(descriptor) => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
        Err(cause) => match procfs::process::Process::new(pid as i32).and_then(|task| task.status()) {
            Ok(status) if status.tgid as u32 != pid => {
                bail!("{pid} is a thread; attach to its process with --pid {}", status.tgid)
            }
            Ok(_) => Err(cause).with_context(|| format!("cannot open process {pid}")),
            Err(_) => bail!("there is no process {pid}; `ps -e` lists those that are running"),
        },
    }
}
