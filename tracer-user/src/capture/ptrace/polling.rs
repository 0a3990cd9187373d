//! Processes that cannot be traced. Their forks, execs and exits are found by looking, so brief ones are missed.

use std::sync::Arc;

use procfs::process::{Stat, StatFlags};

use super::counters::Counters;
use super::tree::Tree;
use crate::arch::PAGE;
use crate::event::{MapEvent, Program, Scope};
use crate::host::snapshot;
use crate::metric::Quality;

/// Only a parent learns how a process has ended. This status of `wait` is neither an exit nor a signal.
const UNKNOWN_STATUS: i32 = 0xffff;

#[derive(Clone)]
pub struct Polled {
    reason: Arc<str>,
    /// It tells the process from a later one with its pid.
    start_time: u64,
    /// `None` for tracer's launcher, until it has become the command.
    image: Option<Image>,
    described_bytes: u64,
}

/// What an `exec` changes: the address of the stack, or the name where that is kept secret.
#[derive(Clone, PartialEq)]
enum Image {
    Stack(u64),
    Name(String),
}

impl Image {
    fn of(stat: &Stat) -> Self {
        if stat.startstack == 0 { Self::Name(stat.comm.clone()) } else { Self::Stack(stat.startstack) }
    }
}

impl Polled {
    pub fn has_started(&self) -> bool {
        self.image.is_some()
    }
}

fn has(stat: &Stat, flag: StatFlags) -> bool {
    stat.flags & flag.bits() != 0
}

fn live_stat(pid: u32) -> Option<Stat> {
    let stat = procfs::process::Process::new(pid as i32).and_then(|process| process.stat()).ok()?;
    (!has(&stat, StatFlags::PF_EXITING) || stat.num_threads > 1).then_some(stat)
}

impl Tree {
    pub fn is_polled(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.polled.is_some())
    }

    /// Polls the process and its descendants from now on. The follower detaches each thread at its next stop.
    pub fn let_go(&mut self, pid: u32, reason: &str) {
        if self.is_polled(pid) {
            return;
        }
        if self.filtered {
            return self.warn_once(format!("{reason}, and --seccomp cannot let it go; leave --seccomp out"));
        }
        let reason = format!("{reason}, so it was only polled");
        self.warn_once(format!("{reason}, and short peaks can be missed"));
        let (stat, is_launcher) = (live_stat(pid), !self.processes.contains_key(&pid));
        if is_launcher {
            let executable = self.command[0].as_str().into();
            self.exec(pid, Program { command: self.command.clone(), executable, program_break: 0 });
        }
        let start_time = stat.as_ref().map_or(0, |stat| stat.starttime);
        let image = stat.as_ref().filter(|_| !is_launcher).map(Image::of);
        self.mark(pid, Polled { reason: reason.into(), start_time, image, described_bytes: 0 });
    }

    fn mark(&mut self, pid: u32, polled: Polled) {
        self.events.doubt(pid, Scope::Everything, Quality::Incomplete, &polled.reason);
        self.processes.entry(pid).and_modify(|process| process.polled = Some(polled));
    }

    pub fn poll(&mut self) {
        let pids: Vec<_> = self.processes.keys().copied().filter(|&pid| self.is_polled(pid)).collect();
        if pids.is_empty() {
            return;
        }
        pids.iter().for_each(|&pid| self.look_at(pid));
        for (pid, parent) in snapshot::descendants(&pids).unwrap_or_default() {
            if !self.processes.contains_key(&pid) {
                self.discover(pid, parent);
            }
        }
    }

    fn look_at(&mut self, pid: u32) {
        let Some(mut polled) = self.processes[&pid].polled.clone() else { return };
        let Some(stat) = live_stat(pid).filter(|stat| stat.starttime == polled.start_time) else {
            if !self.space_of(pid).is_some_and(|space| space.was_read()) {
                for scope in [Scope::Resident, Scope::Virtual] {
                    self.events.doubt(pid, scope, Quality::Unavailable, "a polled process ended before it was read");
                }
            }
            return self.end(pid, UNKNOWN_STATUS);
        };
        let image = Some(Image::of(&stat));
        if image != polled.image && !has(&stat, StatFlags::PF_FORKNOEXEC) {
            let program = snapshot::program(pid);
            // The command line is the last thing that an exec sets up.
            if program.command.iter().all(String::is_empty) {
                return;
            }
            if polled.has_started() {
                self.exec(pid, program);
            }
            (polled.image, polled.described_bytes) = (image, 0);
        }
        let is_stale = polled.has_started() && std::mem::replace(&mut polled.described_bytes, stat.vsize) != stat.vsize;
        self.mark(pid, polled);
        if is_stale && stat.vsize > 0 {
            self.change_mappings(self.processes[&pid].space, MapEvent::Unmap(0..u64::MAX - (PAGE - 1)));
            self.space_of(pid).into_iter().for_each(|space| space.shared_anonymous_bytes = 0);
            self.describe(pid, false);
            self.note_descriptors(pid);
        }
    }

    fn discover(&mut self, pid: u32, parent: u32) {
        let Some(polled) = self.processes.get(&parent).and_then(|process| process.polled.clone()) else { return };
        let Some((stat, of_parent)) = live_stat(pid).zip(live_stat(parent)) else { return };
        let is_copy = has(&stat, StatFlags::PF_FORKNOEXEC);
        // A real copy comes without the pages of files, so this one is a vfork child in its parent's address space.
        if is_copy && (stat.vsize, stat.rss) == (of_parent.vsize, of_parent.rss) {
            return;
        }
        self.fork(parent, pid);
        if is_copy {
            self.carry(pid, Counters::read(pid).unwrap_or_default());
        }
        self.mark(pid, Polled { start_time: stat.starttime, image: Some(Image::of(&of_parent)), ..polled });
        self.look_at(pid);
    }
}
