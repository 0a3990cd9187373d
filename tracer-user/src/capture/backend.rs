//! What the collector needs from a producer of events.

use std::os::fd::BorrowedFd;

use anyhow::{Result, bail};

use super::Options;
use crate::event::Counter;
use crate::host::cgroup::members::Members;
use crate::launch::Waiting;
use crate::launch::waiter::Watch;
use crate::model::{Model, Sharing};
use crate::profile::{self, ProbeCost};
use crate::symbolize::StackTable;

/// What a backend has counted apart from the events.
#[derive(Default)]
pub struct Tally {
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub highest_levels: Vec<(Counter, u64)>,
    pub probes: ProbeCost,
}

pub trait Backend {
    fn name(&self) -> profile::Backend;

    fn sharing(&self) -> Sharing;

    /// Follows tracer's child from its `exec` on.
    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch>;

    /// Follows a running process and its descendants.
    fn attach(&mut self, root: u32, model: &mut Model) -> Result<()>;

    /// Follows the processes that are in a cgroup, those that come later, and their descendants.
    fn attach_cgroup(&mut self, _members: &Members, _model: &mut Model) -> Result<()> {
        bail!("--cgroup needs eBPF, and so root; run tracer with sudo, or attach to one process with --pid")
    }

    /// Readable when enough is waiting to be worth a wake-up. Without one, the backend is drained on a timer alone.
    fn wakeups(&self) -> Option<BorrowedFd<'_>>;

    /// Takes a batch of events, and returns whether more may be waiting.
    fn drain(&mut self, model: &mut Model) -> bool;

    /// Reports the losses that no event has shown yet.
    fn report_losses(&mut self, _model: &mut Model) {}

    /// Ends the trace, and takes the last events.
    fn stop(&mut self, options: &Options, model: &mut Model) -> Result<()>;

    fn tally(&self) -> Result<Tally>;

    /// Lends the stacks to `work`, which may take long. While the trace is `live`, no event is lost meanwhile.
    fn with_stacks(&mut self, live: bool, work: &mut dyn FnMut(&mut StackTable));
}
