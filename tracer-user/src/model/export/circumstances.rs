//! What a profile says that does not come from events.

use crate::event::Counter;
use crate::profile::{Backend, Exit, Settings, System};

pub struct Circumstances {
    pub command: Vec<String>,
    pub own_code: Vec<String>,
    pub backend: Backend,
    pub settings: Settings,
    pub system: System,
    /// How the command ended, where its parent knows.
    pub exit: Option<Exit>,
    /// `CLOCK_MONOTONIC`
    pub end_ns: u64,
    pub lost_events: u64,
    pub guessed_stacks: u64,
    pub probe_cost_ns: Option<u64>,
    /// The highest levels in any one address space, kept apart from the events. They can only matter after a loss.
    pub highest_levels: Vec<(Counter, u64)>,
}
