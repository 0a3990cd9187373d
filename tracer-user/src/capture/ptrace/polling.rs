//! Processes that cannot be traced. Their forks, execs and exits are found by looking, so brief ones are missed.

use std::sync::Arc;

use procfs::process::{Stat, StatFlags};
use rustc_hash::FxHashMap;

use super::counters::Counters;
use super::mappings::Mappings;
use super::processes::{Processes, Sight};
use super::reading::Readings;
use crate::arch::page_size;
use crate::event::{Doubt, MapEvent, Program, Scope, Untraced};
use crate::host::snapshot;

/// Only a parent learns how a process has ended. This status of `wait` is neither an exit nor a signal.
const UNKNOWN_STATUS: i32 = 0xffff;

#[derive(Clone)]
struct Polled {
    cause: Untraced,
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

fn has(stat: &Stat, flag: StatFlags) -> bool {
    stat.flags & flag.bits() != 0
}

fn live_stat(pid: u32) -> Option<Stat> {
    let stat = snapshot::stat(pid)?;
    (!has(&stat, StatFlags::PF_EXITING) || stat.num_threads > 1).then_some(stat)
}

pub struct Polling {
    /// What the launcher is to become.
    command: Arc<[String]>,
    polled: FxHashMap<u32, Polled>,
}

impl Polling {
    pub fn new(command: Arc<[String]>) -> Self {
        Self { command, polled: FxHashMap::default() }
    }

    /// Polls the process and its descendants from now on. One that is not known yet is tracer's launcher.
    pub fn start(&mut self, all: &mut Processes, pid: u32, cause: Untraced) {
        let (stat, is_launcher) = (live_stat(pid), !all.by_pid.contains_key(&pid));
        if is_launcher {
            let executable = self.command[0].as_str().into();
            all.exec(pid, Program { command: self.command.clone(), executable, program_break: 0 });
        }
        let start_time = stat.as_ref().map_or(0, |stat| stat.starttime);
        let image = stat.as_ref().filter(|_| !is_launcher).map(Image::of);
        self.mark(all, pid, Polled { cause, start_time, image, described_bytes: 0 });
    }

    fn mark(&mut self, all: &mut Processes, pid: u32, polled: Polled) {
        all.events.doubt(pid, Doubt::Polled(polled.cause.clone()));
        let sight = if polled.image.is_some() { Sight::Polled } else { Sight::Launching };
        all.by_pid.entry(pid).and_modify(|process| process.sight = sight);
        self.polled.insert(pid, polled);
    }

    pub fn poll(&mut self, all: &mut Processes, mappings: &mut Mappings, readings: &mut Readings) {
        self.polled.retain(|&pid, _| all.is_polled(pid));
        let pids = Vec::from_iter(self.polled.keys().copied());
        if pids.is_empty() {
            return;
        }
        pids.iter().for_each(|&pid| self.look_at(all, mappings, pid));
        for (pid, parent) in snapshot::descendants(&pids).unwrap_or_default() {
            if !all.by_pid.contains_key(&pid) && self.discover(all, readings, pid, parent).is_some() {
                self.look_at(all, mappings, pid);
            }
        }
    }

    fn look_at(&mut self, all: &mut Processes, mappings: &mut Mappings, pid: u32) {
        let mut polled = self.polled[&pid].clone();
        let Some(stat) = live_stat(pid).filter(|stat| stat.starttime == polled.start_time) else {
            if !all.space_of(pid).is_some_and(|space| space.was_read()) {
                [Scope::Resident, Scope::Virtual]
                    .into_iter()
                    .for_each(|scope| all.events.doubt(pid, Doubt::EndedUnread(scope)));
            }
            self.polled.remove(&pid);
            return all.end(pid, UNKNOWN_STATUS);
        };
        let image = Some(Image::of(&stat));
        if image != polled.image && !has(&stat, StatFlags::PF_FORKNOEXEC) {
            let program = snapshot::program(pid);
            // The command line is the last thing that an exec sets up.
            if program.command.iter().all(String::is_empty) {
                return;
            }
            if polled.image.is_some() {
                all.exec(pid, program);
            }
            (polled.image, polled.described_bytes) = (image, 0);
        }
        let is_stale =
            polled.image.is_some() && std::mem::replace(&mut polled.described_bytes, stat.vsize) != stat.vsize;
        self.mark(all, pid, polled);
        if is_stale && stat.vsize > 0 {
            all.change_mappings(all.by_pid[&pid].space, MapEvent::Unmap(0..u64::MAX - (page_size() - 1)));
            all.space_of(pid).into_iter().for_each(|space| space.shared_anonymous_bytes = 0);
            mappings.describe(all, pid, false);
            mappings.note_descriptors(all, pid);
        }
    }

    /// `None` if it is no process of its own yet, or any more.
    fn discover(&mut self, all: &mut Processes, readings: &mut Readings, pid: u32, parent: u32) -> Option<()> {
        let (polled, stat, of_parent) = (self.polled.get(&parent)?.clone(), live_stat(pid)?, live_stat(parent)?);
        let is_copy = has(&stat, StatFlags::PF_FORKNOEXEC);
        // A real copy comes without the pages of files, so this one is a vfork child in its parent's address space.
        if is_copy && (stat.vsize, stat.rss) == (of_parent.vsize, of_parent.rss) {
            return None;
        }
        all.fork(parent, pid);
        if is_copy {
            readings.carry(all, pid, Counters::read(pid).unwrap_or_default());
        }
        self.mark(all, pid, Polled { start_time: stat.starttime, image: Some(Image::of(&of_parent)), ..polled });
        Some(())
    }
}
