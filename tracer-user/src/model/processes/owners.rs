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
    /// The number of runs of each executable, and what the latest got.
    programs: FxHashMap<Arc<str>, (u32, Assigned)>,
}

#[derive(Clone, Copy)]
pub struct Assigned {
    pub owner: OwnerId,
    /// The owner of its executable's first run.
    pub program: OwnerId,
}

impl Owners {
    pub fn assign(&mut self, row: u32, executable: &Arc<str>) -> Assigned {
        let next = OwnerId(self.list.len() as u32);
        let (runs, latest) =
            self.programs.entry(executable.clone()).or_insert((0, Assigned { owner: next, program: next }));
        if *runs <= RUNS_WITH_OWN_SITES {
            (*runs, latest.owner) = (*runs + 1, next);
            self.list.push(Owner { process_id: row, processes: 0 });
        }
        self.list[latest.owner.0 as usize].processes += 1;
        *latest
    }
}
