//! What a session needs from a producer of events.

use std::os::fd::BorrowedFd;

use anyhow::{Result, bail};

use super::options::Options;
use crate::event::{Counter, Sharing, Sink};
use crate::host::cgroup::members::Members;
use crate::launch::Waiting;
use crate::launch::waiter::Watch;
use crate::profile;
use crate::symbolize::Stacks;

/// What a backend has counted apart from the events.
#[derive(Default)]
pub struct Tally {
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub highest_levels: Vec<(Counter, u64)>,
    pub probe_cost_ns: Option<u64>,
}

/// It writes events to an `S`, and learns nothing back.
pub trait Backend<S: Sink> {
    fn name(&self) -> profile::Backend;

    fn sharing(&self) -> Sharing;

    /// Follows tracer's child from its `exec` on.
    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch>;

    /// Follows a running process and its descendants.
    fn attach(&mut self, root: u32, sink: &mut S) -> Result<()>;

    /// Follows the processes that are in a cgroup, those that come later, and their descendants.
    fn attach_cgroup(&mut self, _members: &Members, _sink: &mut S) -> Result<()> {
        bail!("a container, a unit or a cgroup needs eBPF, and so root; use sudo, or attach to one process with --pid")
    }

    /// Readable when enough is waiting to be worth a wake-up. Without one, the backend is drained on a timer alone.
    fn wakeups(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Takes a batch of events, and returns whether more may be waiting.
    fn drain(&mut self, sink: &mut S) -> bool;

    /// Asks for the events that come only on request, since a profile is about to be made.
    fn refresh(&mut self) {}

    /// Reports the losses that no event has shown yet.
    fn report_losses(&mut self, _sink: &mut S) {}

    /// Runs `work`, which may take long, and then copies the stacks. No event is lost meanwhile.
    fn stacks_after(&mut self, work: &mut dyn FnMut()) -> Stacks;

    /// Ends the trace, and takes the last events.
    fn stop(&mut self, options: &Options, sink: &mut S) -> Result<()>;

    fn tally(&self) -> Result<Tally> {
        Ok(Tally::default())
    }

    /// After [`Self::stop`]: the stacks that its events have referred to.
    fn take_stacks(&mut self) -> Stacks;
}
