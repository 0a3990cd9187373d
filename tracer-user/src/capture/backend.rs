//! What the collector needs from a producer of events.

use std::os::fd::BorrowedFd;

use anyhow::Result;

use super::Options;
use super::launch::Waiting;
use super::waiter::Watch;
use crate::event::Counter;
use crate::model::{Model, Sharing};
use crate::profile;
use crate::symbols::StackTable;

/// What a backend has counted apart from the events.
#[derive(Default)]
pub struct Tally {
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub highest_levels: Vec<(Counter, u64)>,
}

pub trait Backend {
    fn name(&self) -> profile::Backend;

    fn sharing(&self) -> Sharing;

    /// Follows tracer's child from its `exec` on.
    fn follow(&mut self, child: &mut Waiting, options: &Options) -> Result<Watch>;

    /// Follows a running process and its descendants.
    fn attach(&mut self, root: u32, model: &mut Model) -> Result<()>;

    /// Readable when enough is waiting to be worth a wake-up. Without one, the backend is drained on a timer alone.
    fn wakeups(&self) -> Option<BorrowedFd<'_>>;

    /// Takes a batch of events, and returns whether more may be waiting.
    fn drain(&mut self, model: &mut Model) -> bool;

    /// Ends the trace, and takes the last events.
    fn stop(&mut self, options: &Options, model: &mut Model) -> Result<()>;

    fn tally(&self) -> Result<Tally>;

    /// Lends the stacks to `work`, which may take long. While the trace is `live`, no event is lost meanwhile.
    fn with_stacks(&mut self, live: bool, work: &mut dyn FnMut(&mut StackTable));
}
