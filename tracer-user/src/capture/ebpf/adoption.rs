//! Bringing running processes into the trace. It stops none of them.

use std::os::fd::AsRawFd;
use std::time::Instant;

use anyhow::{Context, Result};

use super::Ebpf;
use crate::event::{Doubt, Event, Loss, ProcessEvent, Scope, Sink};
use crate::host::cgroup::members::{Members, POLL_PERIOD};
use crate::host::priority::Priority;
use crate::host::snapshot;
use crate::metric::Quality;
use crate::model::Model;

/// A cgroup that processes can enter at any time.
pub struct Watched {
    members: Members,
    polled: Instant,
}

impl Ebpf {
    pub(super) fn adopt_tree(&mut self, root: u32, model: &mut Model) -> Result<()> {
        self.skips.forget();
        // The root first, so that it is the first row.
        self.adopt(&[root], model)?;
        self.adopt_all(|| snapshot::tree(root).context("cannot list the processes"), model)
    }

    pub(super) fn adopt_cgroup(&mut self, members: &Members, model: &mut Model) -> Result<()> {
        self.skips.forget();
        self.kernel.lock().programs.errands.watch_cgroup(members.folder.as_raw_fd())?;
        self.adopt_all(|| Ok(members.pids()), model)?;
        self.watched = Some(Watched { members: members.clone(), polled: Instant::now() });
        Ok(())
    }

    /// A process can fork between being listed and being adopted, so this goes on until nothing new is found.
    fn adopt_all(&mut self, list: impl Fn() -> Result<Vec<u32>>, model: &mut Model) -> Result<()> {
        while self.adopt(&list()?, model)? {}
        model.accept(0, Event::Sharing(snapshot::sharing(&self.decoder.pids())));
        Ok(())
    }

    /// Returns whether any of them was new.
    fn adopt(&mut self, pids: &[u32], model: &mut Model) -> Result<bool> {
        self.kernel.lock().programs.adopt(pids)?;
        Ok(self.take_found(model))
    }

    fn take_found(&mut self, model: &mut Model) -> bool {
        self.catch_up(model);
        let _priority = Priority::ordinary();
        self.ring.spool_during(|| self.decoder.describe_found(model))
    }

    /// Labels what the kernel may have skipped. It then reads the levels again, and finds the processes that were missed.
    pub(super) fn bear_skips(&mut self, model: &mut Model) {
        let losses = self.skips.take();
        if losses.is_empty() {
            return;
        }
        self.catch_up(model);
        losses.iter().for_each(|&loss| model.accept(0, Event::Skipped(loss)));
        let mut pids = Vec::from_iter(self.decoder.live_pids());
        if losses.contains(&Loss::Processes) {
            pids.extend(snapshot::descendants(&pids).unwrap_or_default().into_iter().map(|(pid, _)| pid));
        } else if !losses.contains(&Loss::Levels) {
            return;
        }
        // The figures are labelled either way.
        self.kernel.lock().programs.recover(&pids).unwrap_or_else(|error| log::debug!("{error:#}"));
        self.take_found(model);
    }

    /// Finds the processes that have been moved into the cgroup. BPF sees the others as they fork or exec.
    pub(super) fn adopt_newcomers(&mut self, model: &mut Model) -> Result<()> {
        let Some(watched) = self.watched.as_mut().filter(|watched| watched.polled.elapsed() >= POLL_PERIOD) else {
            return Ok(());
        };
        watched.polled = Instant::now();
        let mut pids = watched.members.pids();
        if !pids.is_empty() {
            model.accept(0, Event::Process(ProcessEvent::GoesOn));
        }
        let known = self.decoder.live_pids();
        pids.retain(|pid| !known.contains(pid));
        if !pids.is_empty() && self.adopt(&pids, model)? {
            let reason = "a process was moved into the cgroup, and was found a moment later";
            model.accept(0, Doubt::new(Scope::Everything, Quality::Approximate, reason).for_all());
        }
        Ok(())
    }
}
