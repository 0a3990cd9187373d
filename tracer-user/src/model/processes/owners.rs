//! Which rows have call sites of their own.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::sites::OwnerId;
use crate::profile::Owner;

/// Later runs of a program share their sites, so a build's memory follows its distinct stacks and not its length.
const RUNS_WITH_OWN_SITES: u32 = 16;

#[derive(Default)]
pub struct Owners {
    pub list: Vec<Owner>,
    /// The number of runs of each executable, and the owner of the latest.
    programs: FxHashMap<Arc<str>, (u32, OwnerId)>,
}

impl Owners {
    pub fn assign(&mut self, row: u32, executable: &Arc<str>) -> OwnerId {
        let (runs, owner) = self.programs.entry(executable.clone()).or_insert((0, OwnerId(0)));
        if *runs <= RUNS_WITH_OWN_SITES {
            *runs += 1;
            *owner = OwnerId(self.list.len() as u32);
            self.list.push(Owner { process_id: row, processes: 0 });
        }
        self.list[owner.0 as usize].processes += 1;
        *owner
    }
}
