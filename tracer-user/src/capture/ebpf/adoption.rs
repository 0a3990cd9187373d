//! Bringing running processes into the trace. It stops none of them.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::Ebpf;
use super::probes::prober::Kernel;
use crate::event::{Doubt, Event, SharingEvent, Sink};
use crate::host::cgroup::members::{Members, POLL_PERIOD, Place, is_launcher};
use crate::host::priority::Priority;
use crate::host::snapshot;
use crate::host::tmpfs::Inodes;

/// A cgroup that processes can enter at any time.
pub struct Watched {
    members: Members,
    polled: Instant,
    /// The one that BPF knows.
    place: Option<Arc<Place>>,
}

impl Watched {
    /// Tells BPF of the cgroup's place, if that is new.
    fn aim(&mut self, kernel: &Kernel) -> Result<()> {
        let is_new = |place: &Arc<Place>| self.place.as_ref().is_none_or(|known| known.path != place.path);
        if let Some(place) = self.members.place().filter(is_new) {
            kernel.lock().programs.errands.watch_cgroup(place.anchor.as_raw_fd(), &place.below_anchor)?;
            self.place = Some(place);
        }
        Ok(())
    }
}

impl Ebpf {
    pub(super) fn adopt_tree(&mut self, root: u32, sink: &mut impl Sink) -> Result<()> {
        self.skips.forget();
        // The root first, so that it is the first row.
        self.adopt(&[root], sink)?;
        self.adopt_all(|| snapshot::tree(root).context("cannot list the processes"), sink)?;
        self.tracker.buffers.inodes = Inodes::start(self.tracker.any_pid());
        Ok(())
    }

    pub(super) fn adopt_cgroup(&mut self, members: &Members, sink: &mut impl Sink) -> Result<()> {
        self.skips.forget();
        let mut watched = Watched { members: members.clone(), polled: Instant::now(), place: None };
        watched.aim(&self.kernel)?;
        self.adopt_all(|| Ok(members.pids()), sink)?;
        self.tracker.buffers.inodes = Inodes::start(self.tracker.any_pid());
        self.watched = Some(watched);
        Ok(())
    }

    /// A process can fork between being listed and being adopted, so this goes on until nothing new is found.
    fn adopt_all(&mut self, list: impl Fn() -> Result<Vec<u32>>, sink: &mut impl Sink) -> Result<()> {
        while self.adopt(&list()?, sink)? {}
        self.settle(true, sink);
        Ok(())
    }

    /// Returns whether any of them was new.
    fn adopt(&mut self, pids: &[u32], sink: &mut impl Sink) -> Result<bool> {
        let before = self.tracker.found.count;
        self.kernel.lock().programs.adopt(pids)?;
        self.catch_up(sink);
        Ok(self.tracker.found.count > before)
    }

    /// It comes last, since each page with a probe has become an anonymous one.
    pub(super) fn settle(&mut self, adopts_files: bool, sink: &mut impl Sink) {
        let priority = Priority::ordinary();
        let unplaced_bytes = self.ring.spool_during(|| self.tracker.read_pages(adopts_files, sink));
        drop(priority);
        self.catch_up(sink);
        sink.accept(0, Event::Sharing(SharingEvent::Settled { unplaced_bytes }));
    }

    /// Finds the processes that have been moved into the cgroup. BPF sees the others as they fork or exec.
    pub(super) fn adopt_newcomers(&mut self, sink: &mut impl Sink) -> Result<()> {
        // A start that calls no `exec` can be over soon.
        let period = if self.tracker.any_pid().is_some() { POLL_PERIOD } else { POLL_PERIOD / 10 };
        let Some(watched) = self.watched.as_mut().filter(|watched| watched.polled.elapsed() >= period) else {
            return Ok(());
        };
        watched.polled = Instant::now();
        watched.aim(&self.kernel)?;
        let (members, known) = (watched.members.clone(), self.tracker.live_pids());
        let newcomers =
            || Vec::from_iter(members.pids().into_iter().filter(|&pid| !known.contains(&pid) && !is_launcher(pid)));
        let pids = newcomers();
        if !pids.is_empty() && self.adopt(&pids, sink)? {
            sink.accept(0, Doubt::FoundLate.for_all());
            self.adopt_all(|| Ok(newcomers()), sink)?;
        }
        Ok(())
    }
}
