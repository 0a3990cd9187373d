//! How processes and address spaces enter and leave the model.

use std::cmp::Reverse;
use std::sync::Arc;

use super::rows::Row;
use super::sites::{HeapCounts, Label};
use super::space::Space;
use super::usage::Gauge;
use super::{LiveProcess, Member, Model};
use crate::arch::PAGE;
use crate::event::{Birth, Death, Doubt, ProcessEvent, ProcessKey, Scope, SpaceId};
use crate::metric::{Metric, Quality};
use crate::profile::{Exit, OomKill, StartedBy};

/// The kernel maps a page for probes without a system call, and it is not the target's own.
const PROBE_MAPPINGS_BYTES: u64 = PAGE;
const SIGKILL: i32 = 9;
const HOLDERS_NAMED: usize = 5;

impl Model {
    pub(super) fn process_event(&mut self, time_ns: u64, event: ProcessEvent) {
        match event {
            ProcessEvent::Start { process, pid, space, birth } => {
                self.start_ns.get_or_insert(time_ns);
                self.start(process, pid, space, birth);
            }
            ProcessEvent::End { process, death } => self.exit(process, death),
            ProcessEvent::ThreadStart { process } => self.count_threads(process, 1),
            ProcessEvent::ThreadEnd { process, thread } => {
                self.count_threads(process, -1);
                if let Some(live) = self.processes.get(&process) {
                    self.change(live.space, |space, books| space.end_thread(books, thread));
                }
            }
            ProcessEvent::Cpu { process, nanoseconds } => {
                if let Some(live) = self.processes.get(&process) {
                    self.rows[live.row as usize].cpu_ns += nanoseconds;
                }
            }
            ProcessEvent::SpaceGone { space, mapped_bytes } => self.remove_space(space, mapped_bytes),
            ProcessEvent::Uses(runtime) => drop(self.runtimes.insert(runtime)),
            ProcessEvent::KilledByProbe { pid } => self.killed_by_probes.push(pid),
            ProcessEvent::GoesOn => self.ending = None,
            ProcessEvent::ProbesRemoved => {
                for id in self.members.keys().copied().collect::<Vec<_>>() {
                    self.change(id, Space::forget_heap);
                }
                let reason = "the heap probes were removed when they passed --max-overhead";
                self.doubt(time_ns, None, Doubt::new(Scope::Heap, Quality::Incomplete, reason));
            }
        }
    }

    fn start(&mut self, process: ProcessKey, pid: u32, id: SpaceId, birth: Birth) {
        let replaced = self.end_image(process);
        let parent = match &birth {
            Birth::Fork { parent } | Birth::Found { parent, .. } => self.processes.get(parent),
            Birth::Exec(_) => None,
        };
        let (parent_row, parent_space) = (parent.map(|live| live.row), parent.map(|live| live.space));
        let (command, executable) = match (&birth, parent_row) {
            (Birth::Exec(program) | Birth::Found { program, .. }, _) => {
                (program.command.clone(), program.executable.clone())
            }
            (Birth::Fork { .. }, Some(row)) => {
                (self.rows[row as usize].command.clone(), self.rows[row as usize].executable.clone())
            }
            (Birth::Fork { .. }, None) => (Arc::default(), Arc::default()),
        };
        let row = self.rows.len() as u32;
        let started_by = match birth {
            _ if self.members.contains_key(&id) => StartedBy::Vfork,
            Birth::Fork { .. } => StartedBy::Fork,
            Birth::Exec(_) => StartedBy::Exec,
            Birth::Found { .. } => StartedBy::Attach,
        };
        self.rows.push(Row {
            parent: if started_by == StartedBy::Exec { replaced } else { parent_row },
            pid,
            command,
            executable,
            started_by,
            start_ns: self.now_ns,
            end_ns: None,
            exit: None,
            peaks: Default::default(),
            heap_counts: HeapCounts::default(),
            cpu_ns: 0,
            inherited_bytes: 0,
            share: Default::default(),
            share_at_peak: Default::default(),
            doubts: Vec::new(),
        });
        self.processes.insert(process, LiveProcess { row, space: id, threads: 0 });
        self.count_threads(process, 1);
        if let Some(shared) = self.members.get_mut(&id) {
            shared.users += 1;
            return;
        }
        let owner = self.owners.assign(row, &self.rows[row as usize].executable);
        let space = match (birth, parent_space.and_then(|id| self.members.get(&id))) {
            (Birth::Exec(program), _) => Space::new(&mut self.books, owner, Label::ProgramData, program.program_break),
            (Birth::Found { program, .. }, _) => {
                Space::new(&mut self.books, owner, Label::BeforeAttach, program.program_break)
            }
            (Birth::Fork { .. }, Some(parent)) => parent.space.fork(&mut self.books, owner),
            (Birth::Fork { .. }, None) => Space::new(&mut self.books, owner, Label::Inherited, 0),
        };
        self.usage.replace(&Default::default(), &space.usage);
        self.members.insert(id, Box::new(Member { space, row, users: 1, charged_bytes: 0 }));
        self.change(id, |_, _| {});
    }

    fn count_threads(&mut self, process: ProcessKey, change: i64) {
        let Some(live) = self.processes.get_mut(&process) else { return };
        let threads = live.threads.saturating_add_signed(change);
        self.threads = self.threads + threads - std::mem::replace(&mut live.threads, threads);
        self.most_threads = self.most_threads.max(self.threads);
    }

    fn exit(&mut self, process: ProcessKey, death: Death) {
        let Some(live) = self.processes.get(&process) else { return };
        let mut exit = Exit::from_wait_status(death.status);
        // The kernel also marks a task that was dying anyway, to give it memory for its exit.
        exit.oom_killed = death.oom_victim && exit.signal == Some(SIGKILL);
        if exit.oom_killed {
            let victim = (live.row, self.rows[live.row as usize].peaks[Metric::PeakFootprint].bytes);
            let others = self.members.values().filter(|member| member.row != victim.0);
            let mut holders: Vec<_> = others
                .map(|member| (member.row, member.space.usage.level(Metric::PeakFootprint)))
                .chain([victim])
                .collect();
            holders.sort_unstable_by_key(|&(row, bytes)| (Reverse(bytes), row));
            holders.truncate(HOLDERS_NAMED);
            self.oom_kills.push(OomKill { process_id: victim.0, at_ns: self.now_ns, holders });
        }
        self.rows[live.row as usize].exit = Some(exit);
        self.before_exit(live.row, live.space, exit.oom_killed);
        self.end_image(process);
    }

    /// Ends the process's present image, and returns its row.
    fn end_image(&mut self, process: ProcessKey) -> Option<u32> {
        let live = self.processes.remove(&process)?;
        self.threads -= live.threads;
        self.rows[live.row as usize].end_ns = Some(self.now_ns);
        if let Some(member) = self.members.get_mut(&live.space) {
            member.users -= 1;
            if member.users == 0 {
                self.change(live.space, Space::end_heap);
            }
        }
        Some(live.row)
    }

    fn remove_space(&mut self, id: SpaceId, mapped_bytes: Option<u64>) {
        let Some(member) = self.members.get(&id) else { return };
        let (row, traced) = (member.row as usize, member.space.usage[Gauge::Virtual]);
        if let Some(bytes) = mapped_bytes.filter(|bytes| !(traced..=traced + PROBE_MAPPINGS_BYTES).contains(bytes)) {
            let doubt = Doubt::new(Scope::Virtual, Quality::Approximate, "some mappings changed without a traced call");
            self.rows[row].doubts.push(Doubt { error_bound: Some(bytes.abs_diff(traced)), ..doubt });
        }
        self.change(id, Space::dissolve);
        self.footprint.remove_space(id);
        if let Some(member) = self.members.remove(&id) {
            self.rows[row].heap_counts = member.space.heap_counts;
        }
    }

    pub(super) fn doubt(&mut self, time_ns: u64, pid: Option<u32>, doubt: Doubt) {
        let at_ns = if time_ns == 0 { self.now_ns } else { time_ns.saturating_sub(self.start_ns.unwrap_or(0)) };
        let row = pid.and_then(|pid| self.rows.iter_mut().rev().find(|row| row.pid == pid && row.start_ns <= at_ns));
        let doubts = row.map_or(&mut self.doubts, |row| &mut row.doubts);
        if !doubts.contains(&doubt) {
            doubts.push(doubt);
        }
    }
}
