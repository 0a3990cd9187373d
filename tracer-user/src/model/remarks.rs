//! What events say that is no amount of memory.

use std::collections::BTreeSet;

use crate::event::{Loss, Runtime};

#[derive(Clone, Default)]
pub struct Remarks {
    pub runtimes: BTreeSet<Runtime>,
    /// Pids.
    pub killed_by_probes: Vec<u32>,
    /// The kinds of event that were dropped for lack of room.
    pub losses: BTreeSet<Loss>,
}
