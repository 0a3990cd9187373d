//! The live processes and address spaces, and the events of their beginnings and ends.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::Counters;
use super::memory_files::MemoryFiles;
use super::oom::OomKills;
use super::polling::Polled;
use super::queue::Queue;
use super::reading::{Highest, Occasion};
use super::sharing::Shares;
use super::space::Space;
use super::stacks::Stacks;
use crate::binary::Library;
use crate::capture::Options;
use crate::capture::files::Files;
use crate::event::{Birth, Death, ProcessEvent, ProcessKey, Program, Scope, SpaceId, ThreadKey};
use crate::host::clock::cpu_time;
use crate::host::snapshot;
use crate::launch::tracee::Tracee;
use crate::metric::Quality;

pub struct Process {
    pub space: SpaceId,
    /// Those that have not begun to exit. Never empty.
    pub threads: Vec<u32>,
    /// `None` while it is under ptrace.
    pub polled: Option<Polled>,
    cpu_ns: u64,
    /// A reading was taken after it began to exit.
    read_at_exit: bool,
}

impl Process {
    /// Reports its CPU time since the last call, and returns that.
    pub fn take_cpu_ns(&mut self, pid: u32, events: &mut Queue) -> u64 {
        let total_ns = cpu_time(pid).map_or(0, |time| time.as_nanos() as u64);
        let nanoseconds = total_ns.saturating_sub(self.cpu_ns);
        if nanoseconds > 0 {
            self.cpu_ns = total_ns;
            events.process(ProcessEvent::Cpu { process: ProcessKey(pid), nanoseconds });
        }
        nanoseconds
    }
}

pub struct Tree {
    pub events: Queue,
    pub command: Arc<[String]>,
    /// A seccomp filter picks the stops, so no process can be let go.
    pub filtered: bool,
    pub processes: FxHashMap<u32, Process>,
    pub spaces: FxHashMap<SpaceId, Space>,
    pub files: Files,
    pub memory_files: MemoryFiles,
    pub stacks: Stacks,
    pub shares: Shares,
    pub highest: Highest,
    pub oom_kills: OomKills,
    warnings: FxHashSet<String>,
    spaces_made: u32,
}

impl Tree {
    pub fn new(command: Arc<[String]>, options: &Options, library: Arc<Library>) -> Self {
        Self {
            events: Queue::default(),
            command,
            filtered: options.seccomp && options.hold,
            processes: FxHashMap::default(),
            spaces: FxHashMap::default(),
            files: Files::new(library),
            memory_files: MemoryFiles::default(),
            stacks: Stacks::new(options.stacks),
            shares: Shares::default(),
            highest: Highest::default(),
            oom_kills: OomKills::default(),
            warnings: FxHashSet::default(),
            spaces_made: 0,
        }
    }

    pub fn space_of(&mut self, pid: u32) -> Option<&mut Space> {
        self.spaces.get_mut(&self.processes.get(&pid)?.space)
    }

    fn add_space(&mut self, make: impl FnOnce(&Self, SpaceId) -> Space) -> SpaceId {
        self.spaces_made += 1;
        let id = SpaceId(self.spaces_made);
        self.spaces.insert(id, make(self, id));
        id
    }

    /// Starts a new image, in place of any that the process has.
    fn start(&mut self, pid: u32, space: SpaceId, birth: Birth) {
        let mut process = Process { space, threads: vec![pid], polled: None, cpu_ns: 0, read_at_exit: false };
        if !matches!(birth, Birth::Fork { .. }) {
            // Time from before the trace is nobody's, and time from before an exec is the old image's.
            match self.processes.get_mut(&pid) {
                Some(old) => (_, process.cpu_ns) = (old.take_cpu_ns(pid, &mut self.events), old.cpu_ns),
                None => _ = process.take_cpu_ns(pid, &mut Queue::default()),
            }
        }
        self.events.process(ProcessEvent::Start { process: ProcessKey(pid), pid, space, birth });
        self.spaces.get_mut(&space).expect("the space comes first").users.push(pid);
        if let Some(old) = self.processes.insert(pid, process) {
            self.leave_space(pid, old.space, false);
        }
    }

    pub fn exec(&mut self, pid: u32, program: Program) {
        let space = self.add_space(|_, id| Space::new(id, id, program.program_break));
        self.start(pid, space, Birth::Exec(program));
    }

    pub fn exec_stop(&mut self, tracee: Tracee) {
        let (Tracee(pid), is_first) = (tracee, self.spaces_made == 0);
        self.exec(pid, snapshot::program(pid));
        if is_first {
            self.note_descriptors(pid);
        }
        if tracee.registers().is_ok_and(|user| user.is_32_bit()) {
            let reason = "the system calls of a 32-bit program are not traced";
            self.events.doubt(pid, Scope::Everything, Quality::Incomplete, reason);
        }
        self.describe(pid, true);
    }

    /// A process that was running before the trace. Any two of those may share pages.
    pub fn adopt(&mut self, pid: u32, parent: u32, threads: &[u32]) {
        let Some(counters) = Counters::read(threads[0]) else { return };
        let mut program = snapshot::program(threads[0]);
        program.program_break = snapshot::heap_end(threads[0]).unwrap_or(program.program_break);
        let space = self.add_space(|_, id| Space::new(id, SpaceId(0), program.program_break));
        self.start(pid, space, Birth::Found { parent: ProcessKey(parent), program });
        self.processes.entry(pid).and_modify(|process| process.threads = threads[..1].into());
        threads[1..].iter().for_each(|&thread| self.start_thread(pid, thread));
        self.shares.assume_all_shared(&mut self.events);
        self.carry(pid, counters);
        self.note_descriptors(pid);
        self.describe(pid, false);
    }

    pub fn vfork(&mut self, parent: u32, child: u32) {
        self.start(child, self.processes[&parent].space, Birth::Fork { parent: ProcessKey(parent) });
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let space = self.add_space(|tree, id| tree.spaces[&tree.processes[&parent].space].fork(id));
        self.start(child, space, Birth::Fork { parent: ProcessKey(parent) });
    }

    pub fn fork_stop(&mut self, parent: u32, child: u32) {
        self.read(Occasion::Fork(self.processes[&parent].space));
        self.fork(parent, child);
        self.carry(child, Counters::read(child).unwrap_or_default());
    }

    /// Reports the memory that a new process comes with.
    pub fn carry(&mut self, pid: u32, counters: Counters) {
        self.shares.inherit(counters.anon);
        let space = self.spaces.get_mut(&self.processes[&pid].space).expect("a process has a space");
        space.start_with(counters, &mut self.events);
    }

    pub fn start_thread(&mut self, pid: u32, thread: u32) {
        if let Some(process) = self.processes.get_mut(&pid).filter(|process| process.polled.is_none()) {
            process.threads.push(thread);
            self.events.process(ProcessEvent::ThreadStart { process: ProcessKey(pid) });
        }
    }

    /// The thread still has its memory. When a whole process ends, its last thread may make no such stop.
    pub fn exit_stop(&mut self, pid: u32, tracee: Tracee) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if process.threads.len() == 1 || (!process.read_at_exit && !tracee.exits_alone()) {
            process.read_at_exit = true;
            self.read(Occasion::End);
        }
        self.end_thread(pid, tracee.0, tracee.message().map_or(libc::SIGKILL, |status| status as i32));
    }

    pub fn end_thread(&mut self, pid: u32, thread: u32, status: i32) {
        let Some(process) = self.processes.get_mut(&pid).filter(|process| process.polled.is_none()) else { return };
        if process.threads != [thread] {
            process.threads.retain(|&other| other != thread);
            return self
                .events
                .process(ProcessEvent::ThreadEnd { process: ProcessKey(pid), thread: ThreadKey(thread) });
        }
        // The OOM killer takes a victim's pages without waiting for its last stop.
        if !process.read_at_exit || (status == libc::SIGKILL && self.spaces[&process.space].has_missed_a_peak()) {
            let reason = "a process was killed before its memory could be read";
            self.events.doubt(pid, Scope::Resident, Quality::Incomplete, reason);
        }
        self.end(pid, status);
    }

    pub fn end(&mut self, pid: u32, status: i32) {
        let Some(process) = self.processes.remove(&pid) else { return };
        let death = Death { status, oom_victim: status == libc::SIGKILL && self.oom_kills.claim() };
        self.events.process(ProcessEvent::End { process: ProcessKey(pid), death });
        self.leave_space(pid, process.space, process.read_at_exit && process.polled.is_none());
    }

    fn leave_space(&mut self, pid: u32, id: SpaceId, just_read: bool) {
        let Some(space) = self.spaces.get_mut(&id) else { return };
        space.users.retain(|&user| user != pid);
        if !space.users.is_empty() {
            return;
        }
        let (family, Counters { shmem, mapped, .. }) = (space.family, space.counters);
        self.spaces.remove(&id);
        for relative in self.spaces.values_mut().filter(|other| shmem > 0 && other.family == family) {
            relative.shmem_left_by_others += shmem;
        }
        self.events.process(ProcessEvent::SpaceGone { space: id, mapped_bytes: just_read.then_some(mapped) });
    }

    pub fn warn_once(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            log::warn!("{text}");
            self.warnings.insert(text);
        }
    }

    /// To be called after the last reading.
    pub fn finish(&mut self) {
        self.shares.finish(&mut self.events);
        if self.filtered && !self.processes.is_empty() {
            log::warn!(
                "processes that outlive the command keep the filter of --seccomp, and can no longer map memory; \
                 leave --seccomp out for this command"
            );
        }
    }
}
