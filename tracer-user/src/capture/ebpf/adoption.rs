//! Bringing running processes into the trace. It stops none of them.

use std::os::fd::AsRawFd;
use std::time::Instant;

use anyhow::{Context, Result};

use super::Ebpf;
use crate::event::{Doubt, Event, Loss, ProcessEvent, SharingEvent, Sink};
use crate::host::cgroup::members::{Members, POLL_PERIOD};
use crate::host::priority::Priority;
use crate::host::snapshot;
use crate::host::tmpfs::Inodes;

/// A cgroup that processes can enter at any time.
pub struct Watched {
    members: Members,
    polled: Instant,
}

impl Ebpf {
    pub(super) fn adopt_tree(&mut self, root: u32, sink: &mut impl Sink) -> Result<()> {
        self.skips.forget();
        sink.accept(0, Event::Sharing(SharingEvent::Pending));
        // The root first, so that it is the first row.
        self.adopt(&[root], sink)?;
        self.adopt_all(|| snapshot::tree(root).context("cannot list the processes"), sink)
    }

    pub(super) fn adopt_cgroup(&mut self, members: &Members, sink: &mut impl Sink) -> Result<()> {
        self.skips.forget();
        sink.accept(0, Event::Sharing(SharingEvent::Pending));
        self.kernel.lock().programs.errands.watch_cgroup(members.folder.as_raw_fd())?;
        self.adopt_all(|| Ok(members.pids()), sink)?;
        self.watched = Some(Watched { members: members.clone(), polled: Instant::now() });
        Ok(())
    }

    /// A process can fork between being listed and being adopted, so this goes on until nothing new is found.
    fn adopt_all(&mut self, list: impl Fn() -> Result<Vec<u32>>, sink: &mut impl Sink) -> Result<()> {
        while self.adopt(&list()?, sink)? {}
        self.tracker.buffers.inodes = Inodes::start(self.tracker.any_pid());
        let threads = Vec::from_iter(self.tracker.pids().into_iter().map(snapshot::live_thread));
        sink.accept(0, Event::Sharing(snapshot::kept_shmem(threads.iter().copied())));
        sink.accept(0, Event::Sharing(snapshot::sharing(&threads)));
        Ok(())
    }

    /// Returns whether any of them was new.
    fn adopt(&mut self, pids: &[u32], sink: &mut impl Sink) -> Result<bool> {
        self.kernel.lock().programs.adopt(pids)?;
        Ok(self.take_found(sink))
    }

    fn take_found(&mut self, sink: &mut impl Sink) -> bool {
        self.catch_up(sink);
        let _priority = Priority::ordinary();
        self.ring.spool_during(|| self.tracker.describe_found(sink))
    }

    /// Labels what the kernel may have skipped. It then reads the levels again, and finds the processes that were missed.
    pub(super) fn bear_skips(&mut self, sink: &mut impl Sink) {
        let losses = self.skips.take();
        if losses.is_empty() {
            return;
        }
        self.catch_up(sink);
        losses.iter().for_each(|&loss| sink.accept(0, Event::Skipped(loss)));
        let mut pids = Vec::from_iter(self.tracker.live_pids());
        if losses.contains(&Loss::Processes) {
            pids.extend(snapshot::descendants(&pids).unwrap_or_default().into_iter().map(|(pid, _)| pid));
        } else if !losses.contains(&Loss::Levels) {
            return;
        }
        // The figures are labelled either way.
        self.kernel.lock().programs.recover(&pids).unwrap_or_else(|error| log::debug!("{error:#}"));
        self.take_found(sink);
    }

    /// Finds the processes that have been moved into the cgroup. BPF sees the others as they fork or exec.
    pub(super) fn adopt_newcomers(&mut self, sink: &mut impl Sink) -> Result<()> {
        let Some(watched) = self.watched.as_mut().filter(|watched| watched.polled.elapsed() >= POLL_PERIOD) else {
            return Ok(());
        };
        watched.polled = Instant::now();
        let mut pids = watched.members.pids();
        if !pids.is_empty() {
            sink.accept(0, Event::Process(ProcessEvent::GoesOn));
        }
        let known = self.tracker.live_pids();
        pids.retain(|pid| !known.contains(pid));
        if !pids.is_empty() && self.adopt(&pids, sink)? {
            sink.accept(0, Doubt::FoundLate.for_all());
        }
        Ok(())
    }
}
