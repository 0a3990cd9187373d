//! The backend that needs no privileges: it follows the tree with ptrace, and reads `/proc`.
//!
//! Memory falls only at a few system calls and at exit, so a reading just before those catches each peak. Readings on
//! a timer fill the timeline, and are all that there is for a process that cannot be traced.

mod buffers;
mod calls;
mod counters;
mod filter;
mod follower;
mod lag;
mod mappings;
mod memory_files;
mod oom;
mod polling;
mod privilege;
mod processes;
mod python;
mod queue;
mod reading;
mod residency;
mod sharing;
mod space;
mod stacks;
#[cfg(test)]
mod tests;
mod tree;
mod window;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

pub use self::filter::filter;
use self::follower::Follower;
use self::oom::OomKills;
use self::sharing::Occasion;
use self::tree::{SharedTree, Tree};
use super::Options;
use super::allowance::Allowance;
use super::backend::Backend;
use crate::binary::Library;
use crate::event::{Doubt, Sharing, Sink, Untraced};
use crate::host::clock::work_ns;
use crate::launch::Waiting;
use crate::launch::waiter::{self, Watch};
use crate::profile;
use crate::symbolize::Stacks;

const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
/// The pause between timed readings is this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 25;

pub struct Ptrace {
    tree: SharedTree,
    next_reading: Instant,
    /// For the stops, until it has been passed.
    allowance: Option<Allowance>,
    /// Only in `attach`. In `run`, the end of the command ends the watch.
    watch: Option<Watch>,
}

impl Ptrace {
    pub fn new(command: &[String], options: &Options, library: Arc<Library>) -> Self {
        let mut tree = Tree::new(command.into(), options, library);
        tree.processes.events.accept(0, Doubt::ReadOnTimer.for_all());
        let allowance = options.max_stop_overhead.map(|share| Allowance::new(share, 0.0));
        Self { tree: SharedTree(Arc::new(Mutex::new(tree))), next_reading: Instant::now(), allowance, watch: None }
    }

    fn keep_allowance(&mut self) {
        let Some(allowance) = self.allowance.as_mut().filter(|allowance| allowance.is_due()) else { return };
        let mut tree = self.tree.lock();
        let pids = Vec::from_iter(tree.processes.by_pid.keys().copied());
        if allowance.is_passed(&pids, tree.stop_time.as_nanos() as f64) {
            pids.into_iter().for_each(|pid| tree.let_go(pid, Untraced::TooDear));
            self.allowance = None;
        }
    }

    fn hand_over(&self, sink: &mut impl Sink) {
        let events = std::mem::take(&mut self.tree.lock().processes.events);
        for (time_ns, event) in events.0 {
            sink.accept(time_ns, event);
        }
    }

    fn read_now(&self, occasion: Occasion) {
        let mut tree = self.tree.lock();
        tree.poll();
        tree.read(occasion);
    }
}

impl<S: Sink> Backend<S> for Ptrace {
    fn name(&self) -> profile::Backend {
        profile::Backend::Ptrace
    }

    fn sharing(&self) -> Sharing {
        Sharing::Sampled
    }

    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch> {
        let root = child.pid();
        self.tree.lock().processes.oom_kills = OomKills::around(root);
        if !options.hold {
            self.tree.lock().let_go(root, Untraced::NoHold);
            return Ok(waiter::watch(root, None)?.0);
        }
        let (watch, seized) = waiter::watch(root, Some(Box::new(Follower::of_launcher(self.tree.clone()))))?;
        match seized {
            Ok(()) if options.seccomp => child.filter_calls(),
            Ok(()) => {}
            Err(error) => {
                let mut tree = self.tree.lock();
                tree.filtered = false;
                tree.let_go(root, privilege::refusal(&error));
            }
        }
        Ok(watch)
    }

    fn attach(&mut self, root: u32, sink: &mut S) -> Result<()> {
        self.tree.lock().processes.oom_kills = OomKills::around(root);
        let (watch, seized) = waiter::watch(root, Some(Box::new(Follower::of_running(self.tree.clone()))))?;
        self.watch = Some(watch);
        seized?;
        self.hand_over(sink);
        Ok(())
    }

    fn drain(&mut self, sink: &mut S) -> bool {
        self.keep_allowance();
        if Instant::now() >= self.next_reading {
            let started_ns = work_ns();
            self.read_now(Occasion::Timer);
            let cost = Duration::from_nanos(work_ns() - started_ns);
            self.next_reading = Instant::now() + SHORTEST_PAUSE.max(cost * PAUSE_FACTOR);
        }
        self.hand_over(sink);
        false
    }

    fn refresh(&mut self) {
        self.tree.lock().read_names();
    }

    fn stop(&mut self, _options: &Options, sink: &mut S) -> Result<()> {
        self.watch.take().into_iter().for_each(Watch::end);
        self.read_now(Occasion::End(None));
        self.tree.lock().finish();
        self.hand_over(sink);
        Ok(())
    }

    fn stacks_after(&mut self, work: &mut dyn FnMut()) -> Stacks {
        work();
        self.tree.lock().mappings.stacks.table.copy()
    }

    fn take_stacks(&mut self) -> Stacks {
        self.tree.lock().mappings.stacks.table.take()
    }
}
