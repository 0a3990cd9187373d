//! The parts that together follow the tree, and the steps that take several of them.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::counters::Counters;
use super::mappings::Mappings;
use super::polling::Polling;
use super::processes::Processes;
use super::reading::Readings;
use super::sharing::Occasion;
use crate::binary::Library;
use crate::capture::options::Options;
use crate::event::{Doubt, Event, Scope, SharingEvent, Untraced};
use crate::host::snapshot;
use crate::host::tmpfs::Inodes;
use crate::launch::tracee::Tracee;

pub struct Tree {
    pub processes: Processes,
    pub mappings: Mappings,
    pub readings: Readings,
    polling: Polling,
    /// A seccomp filter picks the stops, so no process can be let go.
    pub filtered: bool,
    warned_of: FxHashSet<Untraced>,
    /// For how long its threads have been kept stopped.
    pub stop_time: Duration,
}

impl Tree {
    pub fn new(command: Arc<[String]>, options: &Options, library: Arc<Library>) -> Self {
        Self {
            processes: Processes::default(),
            mappings: Mappings::new(library, options),
            readings: Readings::new(options.stacks, options.seccomp),
            polling: Polling::new(command),
            filtered: options.seccomp && options.hold,
            warned_of: FxHashSet::default(),
            stop_time: Duration::ZERO,
        }
    }

    pub fn read(&mut self, occasion: Occasion) {
        self.readings.take(&mut self.processes, &mut self.mappings.memory_files, occasion);
    }

    pub fn poll(&mut self) {
        self.polling.poll(&mut self.processes, &mut self.mappings, &mut self.readings);
    }

    /// The follower detaches each of the process's threads at its next stop.
    pub fn let_go(&mut self, pid: u32, cause: Untraced) {
        if self.processes.is_polled(pid) {
            return;
        }
        match (self.warned_of.insert(cause.clone()), self.filtered) {
            (true, true) => log::warn!("{cause}, and --seccomp cannot let it go; leave --seccomp out"),
            (true, false) => log::warn!("{}, and short peaks can be missed", Doubt::Polled(cause.clone())),
            (false, _) => {}
        }
        if !self.filtered {
            self.polling.start(&mut self.processes, pid, cause);
        }
    }

    pub fn exec_stop(&mut self, tracee: Tracee) {
        let (Tracee(pid), is_first) = (tracee, !self.processes.has_had_any());
        self.processes.exec(pid, snapshot::program(pid));
        if is_first {
            self.mappings.note_descriptors(&mut self.processes, pid);
        }
        if tracee.registers().is_ok_and(|user| user.is_32_bit()) {
            self.processes.events.doubt(pid, Doubt::ThirtyTwoBit(Scope::Everything));
        }
        self.describe(pid, true);
    }

    pub fn adopt(&mut self, pid: u32, parent: u32, threads: &[u32]) {
        snapshot::await_exec(threads[0]);
        let Some(counters) = Counters::read(threads[0]) else { return };
        let mut program = snapshot::program(threads[0]);
        program.program_break = snapshot::heap_end(threads[0]).unwrap_or(program.program_break);
        if !self.processes.has_had_any() {
            self.readings.inodes = Inodes::start(Some(pid));
            self.readings.buffers.is_late = true;
        }
        self.processes.adopt(pid, parent, threads, program);
        self.processes.events.send(Event::Sharing(SharingEvent::Pending));
        self.readings.carry(&mut self.processes, pid, counters);
        self.mappings.note_descriptors(&mut self.processes, pid);
        self.describe(pid, false);
    }

    fn describe(&mut self, pid: u32, fresh: bool) {
        if let Some(cause) = self.mappings.describe(&mut self.processes, pid, fresh) {
            self.let_go(pid, cause);
        }
    }

    pub fn fork_stop(&mut self, parent: u32, child: u32) {
        self.read(Occasion::Fork(self.processes.by_pid[&parent].space));
        self.processes.fork(parent, child);
        self.readings.carry(&mut self.processes, child, Counters::read(child).unwrap_or_default());
    }

    /// The thread still has its memory. When a whole process ends, its last thread may make no such stop.
    pub fn exit_stop(&mut self, pid: u32, tracee: Tracee) {
        let Some(process) = self.processes.by_pid.get_mut(&pid) else { return };
        if process.threads.len() == 1 || (!process.read_at_exit && !tracee.exits_alone()) {
            process.read_at_exit = true;
            self.processes.read_name(pid);
            self.read(Occasion::End(Some(pid)));
        }
        self.processes.end_thread(pid, tracee.0, tracee.message().map_or(libc::SIGKILL, |status| status as i32));
    }

    pub fn read_names(&mut self) {
        Vec::from_iter(self.processes.by_pid.keys().copied()).into_iter().for_each(|pid| self.processes.read_name(pid));
    }

    /// To be called after the last reading.
    pub fn finish(&mut self) {
        self.read_names();
        self.readings.shares.finish(&mut self.processes.events);
        if self.filtered && !self.processes.by_pid.is_empty() {
            log::warn!(
                "processes that outlive the command keep the filter of --seccomp, and can no longer map memory; \
                 leave --seccomp out for this command"
            );
        }
    }
}

/// The waiter's thread changes the tree at each stop, and the collector's thread takes its events.
#[derive(Clone)]
pub struct SharedTree(pub Arc<Mutex<Tree>>);

impl SharedTree {
    pub fn lock(&self) -> MutexGuard<'_, Tree> {
        self.0.lock().expect("no thread panics with the lock")
    }
}
