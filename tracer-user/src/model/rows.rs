//! The process table as it grows: one row for each program image.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::sites::{HeapCounts, OwnerId};
use super::usage::{AtPeak, Peak, PerPeak};
use crate::event::Doubt;
use crate::profile::{Exit, Owner, StartedBy};

/// Later runs of a program share their sites, so a build's memory follows its distinct stacks and not its length.
const RUNS_WITH_OWN_SITES: u32 = 16;

/// A row's weight in the tree's footprint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub anon: u64,
    pub shmem: u64,
    /// Swap and page tables.
    pub other: u64,
}

pub struct Row {
    pub parent: Option<u32>,
    pub pid: u32,
    pub command: Arc<[String]>,
    pub executable: Arc<str>,
    pub started_by: StartedBy,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub exit: Option<Exit>,
    pub peaks: PerPeak<Peak>,
    /// Filled in when its address space ends.
    pub heap_counts: HeapCounts,
    pub cpu_ns: u64,
    pub inherited_bytes: u64,
    pub share: Share,
    pub share_at_peak: AtPeak<Share>,
    pub doubts: Vec<Doubt>,
}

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
