//! The threads under ptrace, and what each of their stops means for the tree.

use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{self, Pending};
use super::counters::Status;
use super::sharing::Occasion;
use super::tree::Tree;
use super::{SharedTree, privilege};
use crate::event::{Address, Event, SharingEvent};
use crate::host::snapshot;
use crate::launch::tracee::{CallStop, Stop, Tracee};
use crate::launch::waiter::Supervisor;

/// What a stop costs beyond its handling, while stops come briskly: two switches between tasks, and the wait.
const SWITCH_TIME: Duration = Duration::from_micros(5);

struct Thread {
    pid: u32,
    /// The system call that it is in, if its result matters.
    call: Option<Pending>,
}

pub struct Follower {
    tree: SharedTree,
    attaching: bool,
    threads: FxHashMap<u32, Thread>,
    /// New tasks whose own stop came before their creator's.
    early: FxHashSet<u32>,
    /// The threads that are making a process: where their call returns to, and whether it shares their address space.
    creators: FxHashMap<u32, (Address, bool)>,
}

impl Supervisor for Follower {
    fn seize(&mut self, root: u32) -> Result<()> {
        let shared = self.tree.clone();
        let tree = &mut shared.lock();
        if self.attaching {
            return self.seize_running(tree, root);
        }
        Ok(self.seize_thread(root, root, if tree.filtered { libc::PTRACE_O_TRACESECCOMP } else { 0 })?)
    }

    fn stopped(&mut self, tracee: Tracee, stop: Stop) {
        let (Tracee(id), shared, started) = (tracee, self.tree.clone(), Instant::now());
        let tree = &mut shared.lock();
        if let Stop::Exec { former_thread } = stop {
            self.threads.remove(&former_thread);
            self.threads.insert(id, Thread { pid: id, call: None });
        } else if !self.threads.contains_key(&id) {
            self.early.insert(id);
            self.meet(tree, id, tracee);
        }
        let pid = self.threads[&id].pid;
        self.creators.remove(&id);
        match stop {
            Stop::Created(child) if !self.early.remove(&child) => self.meet(tree, child, tracee),
            _ if tree.processes.is_polled(pid) => {}
            Stop::Exec { .. } => tree.exec_stop(tracee),
            Stop::Syscall => self.call_stop(tree, tracee),
            Stop::Exiting => {
                self.threads
                    .remove(&id)
                    .and_then(|thread| thread.call)
                    .inspect(|call| calls::abandon(&mut tree.processes, call));
                tree.exit_stop(pid, tracee);
            }
            _ => {}
        }
        if tree.processes.is_polled(pid) && !matches!(stop, Stop::Signal(_)) {
            self.threads.remove(&id);
            return tracee.detach(stop);
        }
        tree.stop_time += started.elapsed() + SWITCH_TIME;
        let in_call = self.threads.get(&id).is_some_and(|thread| thread.call.is_some());
        tracee.resume(stop, in_call || !tree.filtered);
    }

    /// A thread that is still known here was killed so that it made no last stop.
    fn ended(&mut self, thread: u32) {
        self.creators.remove(&thread);
        if let Some(Thread { pid, .. }) = self.threads.remove(&thread) {
            self.tree.lock().processes.end_thread(pid, thread, libc::SIGKILL);
        }
    }
}

impl Follower {
    pub fn of_launcher(tree: SharedTree) -> Self {
        let (threads, early, creators) = Default::default();
        Self { tree, attaching: false, threads, early, creators }
    }

    pub fn of_running(tree: SharedTree) -> Self {
        Self { attaching: true, ..Self::of_launcher(tree) }
    }

    /// Its system calls can be followed only from a stop, so it is asked for one.
    fn seize_thread(&mut self, pid: u32, thread: u32, more_options: i32) -> nix::Result<()> {
        Tracee(thread).seize(Tracee::FOLLOW_TREE | more_options)?;
        Tracee(thread).interrupt();
        self.threads.insert(thread, Thread { pid, call: None });
        Ok(())
    }

    /// A process can fork between being listed and being seized, so this goes on until a list has no new one.
    fn seize_running(&mut self, tree: &mut Tree, root: u32) -> Result<()> {
        let (mut met, mut found) = (FxHashSet::default(), Vec::new());
        loop {
            let listed = [(root, 0)].into_iter().chain(snapshot::descendants(&[root])?);
            let new: Vec<_> = listed.filter(|&(pid, _)| met.insert(pid) && !is_ours(pid)).collect();
            if new.is_empty() {
                break;
            }
            found.extend(new.into_iter().map(|(pid, parent)| (pid, parent, self.seize_process(pid))));
        }
        for (pid, parent, threads) in found {
            tree.adopt(pid, parent, threads.as_deref().unwrap_or(&[pid]));
            if let Some(cause) = threads.err().filter(|_| tree.processes.by_pid.contains_key(&pid)) {
                tree.let_go(pid, privilege::refusal(&cause.into()));
            }
        }
        let (mut shmem_bytes, threads) = (0, Vec::from_iter(tree.processes.readers()));
        let doubt = snapshot::kept_shmem(&threads, |kept| match kept.is_hugetlb() {
            true => tree.processes.events.send(Event::Sharing(SharingEvent::FoundHugetlb { bytes: kept.bytes })),
            false => shmem_bytes += kept.bytes,
        });
        doubt.into_iter().for_each(|doubt| tree.processes.events.send(doubt.for_all()));
        tree.processes.events.send(Event::Sharing(SharingEvent::Found { shmem_bytes }));
        tree.read(Occasion::End(None));
        Ok(())
    }

    fn seize_process(&mut self, pid: u32) -> nix::Result<Vec<u32>> {
        let (mut seized, mut refusal) = (Vec::new(), Errno::ESRCH);
        loop {
            let before = seized.len();
            for thread in snapshot::threads(pid) {
                if !self.threads.contains_key(&thread) {
                    match self.seize_thread(pid, thread, 0) {
                        Ok(()) => seized.push(thread),
                        Err(cause) => refusal = cause,
                    }
                }
            }
            if seized.len() == before {
                return if seized.is_empty() { Err(refusal) } else { Ok(seized) };
            }
        }
    }

    /// `stopped` is the new task or its creator.
    fn meet(&mut self, tree: &mut Tree, new: u32, stopped: Tracee) {
        let status = Status::read(new);
        let id = |name| status.as_ref().and_then(|status| status.number(name)).map(|id| id as u32);
        let creator = self.threads.get(&stopped.0).map(|thread| thread.pid);
        let (mut pid, parent) = (id("Tgid:").unwrap_or(new), creator.or(id("PPid:")).unwrap_or(0));
        if pid != new {
            tree.processes.start_thread(pid, new);
        } else if tree.processes.is_polled(parent) {
            // It is let go with its parent, and the next poll finds it.
            pid = parent;
        } else if !tree.processes.by_pid.contains_key(&parent) {
            tree.adopt(new, parent, &[new]);
        } else if self.shares_memory(new, parent, stopped) {
            tree.processes.vfork(parent, new);
        } else {
            tree.fork_stop(parent, new);
        }
        self.threads.insert(new, Thread { pid, call: None });
    }

    /// A new task can have its call's result in place of the flags, so one that stops first goes by its creator's entry.
    fn shares_memory(&self, new: u32, parent: u32, stopped: Tracee) -> bool {
        let Ok(user) = stopped.registers() else { return false };
        if stopped.0 == new {
            // With `CLONE_PARENT`, that is no thread of its parent.
            let is_parents = |tid| self.threads.get(tid).is_some_and(|thread| thread.pid == parent);
            let creators = self.creators.iter().filter(|(_, (ip, _))| *ip == user.ip());
            return creators
                .map(|(tid, &(_, shares))| (is_parents(tid), shares))
                .max()
                .is_some_and(|(_, shares)| shares);
        }
        let (call, arguments) = user.call();
        stopped.clone_flags(call, arguments).is_some_and(|flags| flags & libc::CLONE_VM != 0)
    }

    fn call_stop(&mut self, tree: &mut Tree, tracee: Tracee) {
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return };
        match (tracee.call(), thread.call.take()) {
            (Some(CallStop::Entry { call, arguments }), _) => {
                if let Some(flags) = tracee.clone_flags(call, arguments).filter(|flags| flags & libc::CLONE_THREAD == 0)
                    && let Ok(user) = tracee.registers()
                {
                    self.creators.insert(tracee.0, (user.ip(), flags & libc::CLONE_VM != 0));
                }
                thread.call = calls::enter(tree, thread.pid, tracee, call, arguments);
            }
            (Some(CallStop::Exit { result }), Some(call)) => calls::leave(tree, thread.pid, tracee, call, result),
            _ => {}
        }
    }
}

/// The kernel has put it under this thread's ptrace as the child of a tracee, so its stop will introduce it.
fn is_ours(pid: u32) -> bool {
    Status::read(pid).and_then(|status| status.number("TracerPid:")) == Some(nix::unistd::gettid().as_raw() as u64)
}
