//! A trace from start to finish: of a command, or of a running process.

mod collector;
mod observer;
mod reporter;
mod service;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::collector::Collector;
pub use self::observer::Observer;
use self::reporter::report_for;
use self::service::Service;
use super::launch::{Command, LaunchError, Waiting};
use crate::capture::Options;
use crate::host::caller::Caller;
use crate::host::cgroup::Cgroup;
use crate::host::clock::now_ns;
use crate::host::signals::{DEFERRED_END, Signals};
use crate::host::target::Target;
use crate::launch::waiter::Progress;
use crate::launch::{Relay, Witness, addresses, inherited};
use crate::profile::inspection::Inspection;
use crate::profile::{Exit, Mode, Profile};
use crate::symbolize::Renamer;

/// Runs the command and traces it with its descendants, until its first process ends.
pub fn run(command: &Command, options: &Options, observer: &mut dyn Observer) -> Result<Profile> {
    DEFERRED_END.get().map_or(Ok(()), |&signal| Err(LaunchError::Interrupted(signal as i32)))?;
    let renamer = Renamer::new(&[], &command.caller)?;
    inherited::get().depart();
    let cgroup = options.memory_limit_bytes.map(Cgroup::create).transpose()?;
    let options = Options { memory_limit_bytes: cgroup.as_ref().map(|cgroup| cgroup.limit_bytes), ..options.clone() };
    let signals = Signals::relayed()?;
    let fork = || Waiting::fork(command, None, &crate::capture::ptrace::filter());
    let mut child = if options.fixed_addresses { addresses::fixed_for(fork) } else { fork() }?;
    let mut relay = Relay::new(child.pid(), Witness::start()?);
    report_for(Mode::Run, None, renamer, observer, async |reporter| {
        let mut collector = Collector::new(Mode::Run, command.text(), &options, reporter)?;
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
            _ if collector.model.has_started() => collector.finish(Some(exit), end_ns),
            Some(libc::SIGKILL) if cgroup.as_ref().is_some_and(|cgroup| cgroup.oom_kills() > 0) => {
                bail!("the memory limit is too small to start any program; raise it")
            }
            Some(signal) => Err(LaunchError::Interrupted(signal).into()),
            None => bail!("the kernel reported nothing about the command; try a larger --buffer-size"),
        }
    })
}

/// Traces what is running already, until it ends, the time is up or a signal arrives.
pub fn attach<'a>(
    target: &'a Target,
    duration: Option<Duration>,
    inspection: Option<&Inspection>,
    options: &Options,
    caller: &Caller,
    observer: &'a mut dyn Observer,
) -> Result<Profile> {
    let signals = Signals::ending()?;
    report_for(Mode::Attach, inspection, Renamer::new(&[], caller)?, observer, async |reporter| {
        let mut collector = Collector::new(Mode::Attach, target.command(), options, reporter)?;
        match target {
            Target::Process(pid, _) => collector.backend.attach(*pid, &mut collector.model)?,
            Target::Cgroup(members) => {
                collector.model.count_starts(now_ns());
                collector.backend.attach_cgroup(members, &mut collector.model)?;
            }
        }
        ensure!(
            collector.model.has_started() || target.is_followed(),
            "{target} has no memory to trace: it has ended, or is a kernel thread"
        );
        collector.model.finish_attaching();
        collector.watch(Service::new(target));
        collector.reporter.wait()?.observer.attached(target);
        let signals = signals.listen()?;
        let ended = collector.collect_until(async {
            tokio::select! {
                signal = signals.next() => signal.map(drop),
                ended = target.ended() => ended,
                () = tokio::time::sleep(duration.unwrap_or_default()), if duration.is_some() => Ok(()),
            }
        });
        ended.await?;
        let end_ns = now_ns();
        collector.stop()?;
        collector.finish(None, end_ns)
    })
}
