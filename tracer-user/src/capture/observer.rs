//! How a caller follows a trace while it runs.

use std::time::Duration;

use crate::profile::Profile;

/// Its methods run on the collector's thread. Events are set aside during a checkpoint, and none is lost.
pub trait Observer: Send {
    /// The probes are live in a process that was attached to.
    fn attached(&mut self, _pid: u32) {}

    /// How often to call [`Self::checkpoint`]. The collector waits longer if making profiles takes much of its time.
    fn checkpoint_period(&self) -> Option<Duration> {
        None
    }

    /// The profile so far.
    fn checkpoint(&mut self, _profile: Profile) {}

    /// The trace is over, and its stacks are being named. That can take seconds.
    fn naming(&mut self) {}
}

/// An observer that wants to know nothing.
impl Observer for () {}
