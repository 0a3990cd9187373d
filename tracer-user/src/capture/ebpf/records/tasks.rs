//! Records about processes, and probing those that nothing holds.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tracer_ebpf::record::{Task, change, task_flag};
use zerocopy::IntoBytes;

use super::{Process, Space, Tracker};
use crate::binary::Module;
use crate::capture::ebpf::probes::prober;
use crate::event::{
    Birth, Death, Doubt, Event, ProcessEvent, ProcessKey, Program, Scope, SharingEvent, Sink, SpaceId, ThreadKey,
};
use crate::host::snapshot;

/// Adds what the record of a process that was found lacks. If that was during an `exec`, it had no final break yet.
fn completed(pid: u32, found: Program) -> Program {
    snapshot::await_exec(pid);
    let now = snapshot::program(pid);
    let is_same = found.program_break == 0 || found.executable == now.executable;
    let program_break = if is_same { found.program_break.max(now.program_break) } else { found.program_break };
    Program { command: now.command, program_break, ..found }
}

impl Tracker {
    pub(super) fn task(&mut self, task: Task, sink: &mut impl Sink) {
        let (process, held) = (ProcessKey(task.process), task.flags & task_flag::HELD != 0);
        let has = |flag| task.flags & flag != 0;
        self.roll_call.iter_mut().for_each(|call| call.hear(&task));
        if self.heap && matches!(task.header.detail, change::EXEC | change::EXIT) {
            // What is allocated at a program's end counts as unfreed, which lost frees would inflate.
            self.losses.check(sink);
        }
        let mut send = |event| sink.accept(task.time, Event::Process(event));
        send(ProcessEvent::Cpu { process, nanoseconds: task.cpu_ns });
        let name = task.name.as_bytes().split(|&letter| letter == 0).next().unwrap_or_default();
        let named = ProcessEvent::Named { thread: ThreadKey(task.thread), name: String::from_utf8_lossy(name).into() };
        if matches!(task.header.detail, change::FORK | change::EXEC | change::FOUND) {
            self.start(&task, held, sink);
            return sink.accept(task.time, Event::Process(named));
        }
        send(named);
        let signal = task.status as i32 & 0x7f;
        let exits = matches!(task.header.detail, change::THREAD_EXIT | change::EXIT);
        if exits && has(task_flag::AT_TRAMPOLINE) && matches!(signal, libc::SIGILL | libc::SIGSEGV) {
            send(ProcessEvent::KilledByProbe { pid: task.pid });
        }
        match task.header.detail {
            change::CALL_INTERRUPTED => sink.accept(task.time, Doubt::CallInterrupted.for_process(task.pid)),
            change::THREAD_START => send(ProcessEvent::ThreadStart { process }),
            change::THREAD_EXIT => {
                send(ProcessEvent::ThreadEnd { process, thread: ThreadKey(task.thread) });
                let leader_leaves = task.thread == task.process && has(task_flag::EXITS_ALONE);
                if self.heap && leader_leaves {
                    sink.accept(task.time, Doubt::LeaderExited.for_process(task.pid));
                }
            }
            change::EXIT => {
                send(ProcessEvent::ThreadEnd { process, thread: ThreadKey(task.thread) });
                send(ProcessEvent::End {
                    process,
                    death: Death { status: task.status as i32, oom_victim: has(task_flag::OOM_VICTIM) },
                });
                self.processes.remove(&task.process);
                if !held {
                    self.kernel.lock().release(task.pid);
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, task: &Task, held: bool, sink: &mut impl Sink) {
        let (id, parent) = (task.header.space, ProcessKey(task.parent));
        let executable = self.known_files.get(task.program).map(|known| known.name()).unwrap_or_default();
        let program = |command| Program { command, executable, program_break: task.program_break };
        let birth = match task.header.detail {
            change::FORK => Birth::Fork { parent },
            change::EXEC => {
                Birth::Exec(program(snapshot::arguments(self.stacks.take_copies(task.thread.into()).last_run())))
            }
            _ => Birth::Found { parent, program: completed(task.pid, program(Arc::default())) },
        };
        // A record of a thread that has just joined can come first, and leave a space without a process.
        if self.spaces.get(&id).is_none_or(|space| space.pid == 0) {
            let forked = self.processes.get(&task.parent).filter(|_| task.header.detail == change::FORK);
            let original = forked.and_then(|parent| self.spaces.get(&parent.space));
            // The fork has the code that its parent has generated so far, at the same addresses.
            let (code, generated) = original.map(|space| (space.code.clone(), space.generated)).unwrap_or_default();
            let space = Space { pid: task.pid, held, code, generated, latest_ns: task.time, is_large: false };
            self.spaces.insert(id, space);
            if let Some(parent) = forked {
                self.stacks.interpreters.fork(parent.space, id);
                let unread = self.found.unread.iter().find(|&&(space, _)| space == parent.space);
                self.found.unread.extend(unread.map(|(_, spans)| (id, spans.clone())));
            }
            if task.header.detail == change::FOUND {
                (self.found.count, self.found.undescribed) = (self.found.count + 1, Some(id));
                sink.accept(0, Event::Sharing(SharingEvent::Pending));
            }
        }
        self.add_process(task.process, task.into(), birth, task.time, sink);

        let mut doubt = |doubt: Doubt| sink.accept(task.time, doubt.for_process(task.pid));
        if task.header.detail != change::FOUND && task.flags & task_flag::COMPAT != 0 {
            doubt(Doubt::ThirtyTwoBit(Scope::Virtual));
        }
        if self.heap && !held && task.header.detail != change::FOUND {
            doubt(Doubt::NotHeld);
            if task.header.detail == change::FORK {
                for code in self.spaces[&id].code.codes().collect::<Vec<_>>() {
                    self.probe_late(id, code, sink);
                }
            }
        }
    }

    /// Its space must be in the table already.
    pub(super) fn add_process(&mut self, key: u32, process: Process, birth: Birth, time_ns: u64, sink: &mut impl Sink) {
        let start =
            ProcessEvent::Start { process: ProcessKey(key), pid: process.pid, space: SpaceId(process.space), birth };
        self.levels.is_shared = self.spaces.len() > 1;
        self.processes.insert(key, process);
        sink.accept(time_ns, Event::Process(start));
    }

    /// Probes a file that a running process has mapped, if it is an allocator. Returns whether it is one.
    pub(super) fn probe_late(&mut self, id: u32, code: u32, sink: &mut impl Sink) -> bool {
        let Some((space, module)) = self.spaces.get(&id).zip(self.stacks.unwinder.table.code(code).module.as_ref())
        else {
            return false;
        };
        if self.heap {
            for doubt in self.cover(space, module) {
                sink.accept(space.latest_ns, doubt.for_process(space.pid));
            }
        }
        module.survey.is_allocator()
    }

    fn cover(&self, space: &Space, module: &Arc<Module>) -> Vec<Doubt> {
        let mut doubts = Vec::from_iter(prober::doubt_about(module));
        let mut kernel = self.kernel.lock();
        if !module.survey.is_allocator() || (space.held && kernel.covers(space.pid, module)) {
            return doubts;
        }
        if space.held {
            doubts.push(Doubt::LateAllocator);
        }
        // The process is not stopped, so by now its pid could be someone else's.
        if snapshot::existed_at(space.pid, space.latest_ns) {
            doubts.extend(kernel.cover(space.pid, module).err().map(|error| Doubt::not_probed(&error)));
        }
        doubts
    }

    pub(super) fn remove_space(&mut self, id: u32, time_ns: u64, mapped_bytes: Option<u64>, sink: &mut impl Sink) {
        self.spaces.remove(&id);
        self.grown.remove(&id);
        self.levels.is_shared = self.spaces.len() > 1;
        self.stacks.interpreters.remove(id);
        sink.accept(time_ns, Event::Process(ProcessEvent::SpaceGone { space: SpaceId(id), mapped_bytes }));
    }

    pub fn live_pids(&self) -> FxHashSet<u32> {
        self.processes.values().map(|process| process.pid).collect()
    }

    pub fn any_pid(&self) -> Option<u32> {
        self.processes.values().next().map(|process| process.pid)
    }
}
