//! The live processes and address spaces, and the events of their beginnings and ends.

use rustc_hash::FxHashMap;

use super::counters::Counters;
use super::oom::OomKills;
use super::queue::Queue;
use super::space::Space;
use crate::event::{Birth, Death, Doubt, MapEvent, ProcessEvent, ProcessKey, Program, SpaceId, ThreadKey};
use crate::host::clock::cpu_time;

#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    Traced,
    Polled,
    /// tracer's launcher, which will be polled once it has become the command.
    Launching,
}

pub struct Process {
    pub space: SpaceId,
    /// Those that have not begun to exit. Never empty.
    pub threads: Vec<u32>,
    pub sight: Sight,
    /// A reading was taken after it began to exit.
    pub read_at_exit: bool,
    cpu_ns: u64,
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

#[derive(Default)]
pub struct Processes {
    pub events: Queue,
    pub by_pid: FxHashMap<u32, Process>,
    pub spaces: FxHashMap<SpaceId, Space>,
    pub oom_kills: OomKills,
    spaces_made: u32,
}

impl Processes {
    pub fn has_had_any(&self) -> bool {
        self.spaces_made > 0
    }

    pub fn is_polled(&self, pid: u32) -> bool {
        self.by_pid.get(&pid).is_some_and(|process| process.sight != Sight::Traced)
    }

    pub fn space_of(&mut self, pid: u32) -> Option<&mut Space> {
        self.spaces.get_mut(&self.by_pid.get(&pid)?.space)
    }

    /// A thread through which `/proc` shows the process.
    pub fn reader(&self, pid: u32) -> u32 {
        self.by_pid[&pid].threads[0]
    }

    /// One for each process.
    pub fn readers(&self) -> impl Iterator<Item = u32> + Clone {
        self.by_pid.values().map(|process| process.threads[0])
    }

    pub fn change_mappings(&mut self, id: SpaceId, event: MapEvent) {
        if let Some(space) = self.spaces.get_mut(&id) {
            space.change_mappings(event, &mut self.events);
        }
    }

    pub fn exec(&mut self, pid: u32, program: Program) {
        let space = self.add_space(|_, id| Space::new(id, id, program.program_break));
        self.start(pid, space, Birth::Exec(program));
    }

    /// A process that was running before the trace. Any two of those may share pages.
    pub fn adopt(&mut self, pid: u32, parent: u32, threads: &[u32], program: Program) {
        let space = self.add_space(|_, id| Space::new(id, SpaceId(0), program.program_break));
        self.start(pid, space, Birth::Found { parent: ProcessKey(parent), program });
        self.by_pid.entry(pid).and_modify(|process| process.threads = threads[..1].into());
        threads[1..].iter().for_each(|&thread| self.start_thread(pid, thread));
    }

    pub fn vfork(&mut self, parent: u32, child: u32) {
        self.start(child, self.by_pid[&parent].space, Birth::Fork { parent: ProcessKey(parent) });
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let space = self.add_space(|all, id| all.spaces[&all.by_pid[&parent].space].fork(id));
        self.start(child, space, Birth::Fork { parent: ProcessKey(parent) });
    }

    pub fn start_thread(&mut self, pid: u32, thread: u32) {
        if let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.sight == Sight::Traced) {
            process.threads.push(thread);
            self.events.process(ProcessEvent::ThreadStart { process: ProcessKey(pid) });
        }
    }

    pub fn end_thread(&mut self, pid: u32, thread: u32, status: i32) {
        let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.sight == Sight::Traced) else { return };
        if process.threads != [thread] {
            process.threads.retain(|&other| other != thread);
            return self
                .events
                .process(ProcessEvent::ThreadEnd { process: ProcessKey(pid), thread: ThreadKey(thread) });
        }
        // The OOM killer takes a victim's pages without waiting for its last stop.
        if !process.read_at_exit || (status == libc::SIGKILL && self.spaces[&process.space].has_missed_a_peak()) {
            self.events.doubt(pid, Doubt::KilledUnread);
        }
        self.end(pid, status);
    }

    pub fn end(&mut self, pid: u32, status: i32) {
        let Some(process) = self.by_pid.remove(&pid) else { return };
        let death = Death { status, oom_victim: status == libc::SIGKILL && self.oom_kills.claim() };
        self.events.process(ProcessEvent::End { process: ProcessKey(pid), death });
        self.leave_space(pid, process.space, process.read_at_exit && process.sight == Sight::Traced);
    }

    /// Reports what the process calls itself now.
    pub fn read_name(&mut self, pid: u32) {
        if let Ok(name) = std::fs::read(format!("/proc/{pid}/comm")) {
            let name = String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into();
            self.events.process(ProcessEvent::Named { thread: ThreadKey(pid), name });
        }
    }

    fn add_space(&mut self, make: impl FnOnce(&Self, SpaceId) -> Space) -> SpaceId {
        self.spaces_made += 1;
        let id = SpaceId(self.spaces_made);
        self.spaces.insert(id, make(self, id));
        id
    }

    /// Starts a new image, in place of any that the process has.
    fn start(&mut self, pid: u32, space: SpaceId, birth: Birth) {
        let mut process = Process { space, threads: vec![pid], sight: Sight::Traced, cpu_ns: 0, read_at_exit: false };
        if !matches!(birth, Birth::Fork { .. }) {
            // Time from before the trace is nobody's, and time from before an exec is the old image's.
            match self.by_pid.get_mut(&pid) {
                Some(old) => (_, process.cpu_ns) = (old.take_cpu_ns(pid, &mut self.events), old.cpu_ns),
                None => _ = process.take_cpu_ns(pid, &mut Queue::default()),
            }
        }
        self.events.process(ProcessEvent::Start { process: ProcessKey(pid), pid, space, birth });
        self.spaces.get_mut(&space).expect("the space comes first").users.push(pid);
        if let Some(old) = self.by_pid.insert(pid, process) {
            self.leave_space(pid, old.space, false);
        }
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
}
