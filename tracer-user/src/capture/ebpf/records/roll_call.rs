//! Setting the table of processes right, after records of their starts and ends were lost.
//!
//! BPF still knows the tree, and each of its threads answers a pass of the task iterator with its CPU time.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::record::{Task, change};

use super::{Process, Tracker};
use crate::event::{Birth, Event, ProcessEvent, ProcessKey, Sink};
use crate::host::{snapshot, target};

#[derive(Default)]
pub struct RollCall {
    /// The pids that had ended before the call, so that all their records come before the answers.
    departed: FxHashSet<u32>,
    /// By process. Older ones mostly come first.
    answers: BTreeMap<u32, Process>,
    /// The processes that have started or ended during the call. The table is right about those.
    changed: FxHashSet<u32>,
    /// A tick has come after the answers, so none is still in the ring.
    is_closed: bool,
}

impl RollCall {
    pub(super) fn hear(&mut self, task: &Task) {
        match task.header.detail {
            change::CPU => {
                self.answers.insert(task.process, task.into());
                self.is_closed = false;
            }
            change::FORK | change::EXEC | change::FOUND | change::EXIT => _ = self.changed.insert(task.process),
            _ => {}
        }
    }

    pub(super) fn hear_tick(&mut self) {
        self.is_closed = true;
    }
}

impl Tracker {
    pub fn begin_roll_call(&mut self) {
        let mut latest = FxHashMap::from_iter(self.spaces.values().map(|space| (space.pid, space.latest_ns)));
        latest.extend(self.processes.values().map(|process| (process.pid, process.seen_ns)));
        latest.retain(|&pid, &mut seen_ns| target::has_ended(pid) || !snapshot::existed_at(pid, seen_ns));
        self.roll_call = Some(RollCall { departed: latest.into_keys().collect(), ..RollCall::default() });
    }

    /// Returns whether the table is right now. A process that is in the middle of its exit gives no answer.
    pub fn end_roll_call(&mut self, sink: &mut impl Sink) -> bool {
        let Some(RollCall { departed, answers, changed, is_closed: true }) = self.roll_call.take() else {
            return false;
        };
        let silent = self.processes.iter().filter(|(key, _)| !answers.contains_key(key) && !changed.contains(key));
        let (gone, leaving): (Vec<_>, Vec<_>) =
            silent.map(|(&key, process)| (key, process.pid)).partition(|(_, pid)| departed.contains(pid));
        // These go first, so that a container which has restarted meanwhile has a new start.
        for (key, pid) in gone {
            self.processes.remove(&key);
            self.kernel.lock().release(pid);
            sink.accept(0, Event::Process(ProcessEvent::Vanished { process: ProcessKey(key) }));
        }
        let keys = FxHashMap::from_iter(answers.iter().map(|(&key, process)| (process.pid, key)));
        self.remove_unused_spaces(|pid| departed.contains(&pid) || keys.contains_key(&pid), sink);
        for (key, process) in answers.into_iter().filter(|(key, _)| !changed.contains(key)) {
            if self.processes.get(&key).is_none_or(|known| known.space != process.space) {
                let parent = snapshot::stat(process.pid).and_then(|stat| keys.get(&(stat.ppid as u32)).copied());
                self.enter(key, process, parent, sink);
            }
        }
        // Those of the programs that an `exec` has replaced.
        self.remove_unused_spaces(|pid| keys.contains_key(&pid), sink);
        leaving.is_empty()
    }

    /// The others are being torn down, and their ends are still to come.
    fn remove_unused_spaces(&mut self, has_left: impl Fn(u32) -> bool, sink: &mut impl Sink) {
        let used = FxHashSet::from_iter(self.processes.values().map(|process| process.space));
        let over = self.spaces.iter().filter(|(id, space)| !used.contains(id) && has_left(space.pid));
        for id in Vec::from_iter(over.map(|(&id, _)| id)) {
            self.remove_space(id, 0, None, sink);
        }
    }

    /// Its mappings and levels are read afterwards, with those of all the others.
    fn enter(&mut self, key: u32, process: Process, parent: Option<u32>, sink: &mut impl Sink) {
        let Process { pid, space: id, seen_ns } = process;
        // Of the two processes of a `vfork`, the space stays with the parent.
        let is_borrowed = parent.and_then(|parent| self.processes.get(&parent)).is_some_and(|it| it.space == id);
        let space = self.spaces.entry(id).or_default();
        if !is_borrowed {
            (space.pid, space.latest_ns) = (pid, seen_ns);
        }
        snapshot::await_exec(pid);
        let program = snapshot::program(snapshot::live_thread(pid));
        let birth = Birth::Found { parent: ProcessKey(parent.unwrap_or(0)), program };
        self.add_process(key, process, birth, 0, sink);
    }
}
