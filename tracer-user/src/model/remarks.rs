//! What events say that is no amount of memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::event::{Loss, Oddity, Runtime};

#[derive(Clone, Default)]
pub struct Remarks {
    pub runtimes: BTreeSet<Runtime>,
    /// Pids.
    pub killed_by_probes: Vec<u32>,
    /// The kinds of event that were dropped for lack of room.
    pub losses: BTreeSet<Loss>,
    /// When all that the latest loss had spoiled was read again, if it has been.
    pub mended_at_ns: Option<u64>,
    /// How many of each kind there were, and the start of the first one's text.
    pub odd_marks: BTreeMap<Oddity, (u64, String)>,
}

impl Remarks {
    pub fn note_odd_mark(&mut self, oddity: Oddity, text: &[u8]) {
        let start = || (0, String::from_utf8_lossy(text).chars().take(60).collect());
        self.odd_marks.entry(oddity).or_insert_with(start).0 += 1;
    }
}
