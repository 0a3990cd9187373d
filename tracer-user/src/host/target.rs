//! What `attach` traces: a process with its descendants, or the processes of a cgroup.

use std::fmt;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::cgroup::members::{self, Members};
use super::cgroup::meter::Meter;
use super::pollable::pollable;
use super::{marking, snapshot};

pub enum Target {
    /// The descriptor becomes readable when the process ends.
    Process(u32, OwnedFd),
    Cgroup(Members),
}

impl Target {
    pub fn process(pid: u32) -> Result<Self> {
        ensure!(pid != std::process::id(), "{pid} is tracer itself");
        match pidfd_open(Pid::from_raw(pid as i32).context("there is no process 0")?, PidfdFlags::empty()) {
            Ok(descriptor) => Ok(Self::Process(pid, descriptor)),
            Err(cause) => match procfs::process::Process::new(pid as i32).and_then(|task| task.status()) {
                Ok(status) if status.tgid as u32 != pid => {
                    bail!("{pid} is a thread; name its process with --pid {}", status.tgid)
                }
                Ok(_) => Err(cause).with_context(|| format!("cannot open process {pid}")),
                Err(_) => bail!("there is no process {pid}; `ps -e` lists those that are running"),
            },
        }
    }

    /// What stands for it in a report.
    pub fn command(&self) -> Vec<String> {
        match self {
            Self::Process(pid, _) => snapshot::command(*pid).to_vec(),
            Self::Cgroup(Members { name: Some((kind, name)), .. }) => vec![(*kind).to_owned(), name.clone()],
            Self::Cgroup(_) => vec!["cgroup".to_owned(), self.to_string()],
        }
    }

    pub fn seems_to_mark(&self) -> bool {
        marking::seem_to_mark(&self.pids())
    }

    /// Its processes now.
    pub fn pids(&self) -> Vec<u32> {
        match self {
            Self::Process(pid, _) => snapshot::tree(*pid).unwrap_or_else(|_| vec![*pid]),
            Self::Cgroup(members) => members.pids(),
        }
    }

    pub fn is_followed(&self) -> bool {
        matches!(self, Self::Cgroup(members) if members.follows)
    }

    /// `None` unless it has a memory cgroup to itself. A cgroup of another hierarchy has one only through its processes.
    pub fn meter(&self) -> Option<Meter> {
        match self {
            Self::Process(pid, _) => Meter::around(*pid, || snapshot::tree(*pid).unwrap_or_default()),
            Self::Cgroup(members) => {
                Meter::at(&members.path()?).or_else(|| Meter::around(*members.pids().first()?, || members.pids()))
            }
        }
    }

    /// Waits until the process has ended, or a cgroup that is not followed is empty.
    pub async fn ended(&self) -> Result<()> {
        match self {
            Self::Process(_, process) => drop(pollable(process)?.readable().await?),
            Self::Cgroup(members) if members.follows => std::future::pending().await,
            Self::Cgroup(members) => {
                while !members.pids().is_empty() {
                    tokio::time::sleep(members::POLL_PERIOD).await;
                }
            }
        }
        Ok(())
    }
}

/// Whether every thread of the process has exited, or there is no such process.
pub fn has_ended(pid: u32) -> bool {
    match Pid::from_raw(pid as i32).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
        Some(Ok(process)) => poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&Timespec::default())) == Ok(1),
        // Kernels differ in what they say when the number is a thread's by now.
        Some(Err(error)) => [Errno::SRCH, Errno::INVAL, Errno::NOENT].contains(&error),
        None => true,
    }
}

/// The pid, the container or the unit, or else the cgroup's folder.
impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Process(pid, _) => pid.fmt(formatter),
            Self::Cgroup(Members { name: Some((kind, name)), .. }) => write!(formatter, "{kind} {name}"),
            Self::Cgroup(members) => members.path().unwrap_or_default().display().fmt(formatter),
        }
    }
}
