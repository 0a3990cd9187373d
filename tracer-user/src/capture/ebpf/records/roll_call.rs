//! Setting the table of processes right, after records of their starts and ends were lost.
//!
//! BPF still knows the tree, and each of its threads answers a pass of the task iterator with its CPU time.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_ebpf::record::{Task, change};

use super::{Process, Space, Tracker};
use crate::event::{Birth, Event, ProcessEvent, ProcessKey, Sink, SpaceId};
use crate::host::clock::now_ns;
use crate::host::{snapshot, target};

pub struct RollCall {
    /// The pids that had ended before the call, so that all their records come before the answers.
    departed: FxHashSet<u32>,
    /// By process. Older ones mostly come first.
    answers: BTreeMap<u32, Process>,
    /// The processes that have started or ended during the call. The table is right about those.
    changed: FxHashSet<u32>,
}

impl RollCall {
    pub(super) fn hear(&mut self, task: &Task) {
        match task.header.detail {
            change::CPU => _ = self.answers.insert(task.process, Process { pid: task.pid, space: task.header.space }),
            change::FORK | change::EXEC | change::FOUND | change::EXIT => _ = self.changed.insert(task.process),
            _ => {}
        }
    }
}

impl Tracker {
    pub fn begin_roll_call(&mut self) {
        let mut departed = self.live_pids();
        departed.extend(self.spaces.values().map(|space| space.pid));
        departed.retain(|&pid| target::has_ended(pid));
        self.roll_call = Some(RollCall { departed, answers: BTreeMap::new(), changed: FxHashSet::default() });
    }

    /// Returns whether the table is right now. A process that is in the middle of its exit gives no answer.
    pub fn end_roll_call(&mut self, sink: &mut impl Sink) -> bool {
        let Some(RollCall { departed, answers, changed }) = self.roll_call.take() else { return false };
        let silent = self.processes.iter().filter(|(key, _)| !answers.contains_key(key) && !changed.contains(key));
        let (gone, leaving): (Vec<_>, Vec<_>) =
            silent.map(|(&key, process)| (key, process.pid)).partition(|(_, pid)| departed.contains(pid));
        // Those that have come go first, so that the tree is never taken for empty.
        let keys = FxHashMap::from_iter(answers.iter().map(|(&key, process)| (process.pid, key)));
        for (key, process) in answers {
            if !changed.contains(&key) && self.processes.get(&key) != Some(&process) {
                let parent = snapshot::stat(process.pid).and_then(|stat| keys.get(&(stat.ppid as u32)).copied());
                self.enter(key, process, ProcessKey(parent.unwrap_or(0)), sink);
            }
        }
        for (key, pid) in gone {
            self.processes.remove(&key);
            self.kernel.lock().release(pid);
            sink.accept(0, Event::Process(ProcessEvent::Vanished { process: ProcessKey(key) }));
        }
        let used = FxHashSet::from_iter(self.processes.values().map(|process| process.space));
        let live = self.live_pids();
        let is_over = |space: &Space| departed.contains(&space.pid) || live.contains(&space.pid);
        let over = self.spaces.iter().filter(|(id, space)| !used.contains(id) && is_over(space));
        for id in Vec::from_iter(over.map(|(&id, _)| id)) {
            self.remove_space(id, 0, None, sink);
        }
        leaving.is_empty()
    }

    /// Its mappings and levels are read afterwards, with those of all the others.
    fn enter(&mut self, key: u32, process: Process, parent: ProcessKey, sink: &mut impl Sink) {
        let Process { pid, space } = process;
        let entry = self.spaces.entry(space).or_default();
        if entry.pid == 0 {
            (entry.pid, entry.latest_ns) = (pid, now_ns());
        }
        self.levels.is_shared = self.spaces.len() > 1;
        self.processes.insert(key, process);
        snapshot::await_exec(pid);
        let birth = Birth::Found { parent, program: snapshot::program(snapshot::live_thread(pid)) };
        let start = ProcessEvent::Start { process: ProcessKey(key), pid, space: SpaceId(space), birth };
        sink.accept(0, Event::Process(start));
    }
}
