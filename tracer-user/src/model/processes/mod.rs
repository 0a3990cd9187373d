//! The live processes, and the table of all that there have been.

mod kills;
mod owners;
mod row;
mod starts;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use self::kills::Kills;
pub use self::owners::Assigned;
use self::owners::Owners;
pub use self::row::{Row, Share, shares_at_peak};
pub use self::starts::Starts;
use super::window::Window;
use crate::event::{Death, ProcessKey, SpaceId};
use crate::metric::Metric;
use crate::profile::{Exit, OomKill, StartedBy};

const SIGKILL: i32 = 9;
/// A service may start processes for months, so an attach retires rows each time that this many have been added.
const RETIRING_BATCH: usize = 512;
const LATEST_KEPT: usize = 256;
const LARGEST_KEPT: usize = 256;

#[derive(Clone, Copy)]
pub struct Live {
    pub row: u32,
    pub space: SpaceId,
    /// The process that made it, which may have ended.
    pub parent: Option<ProcessKey>,
    threads: u64,
}

#[derive(Default)]
pub struct Processes {
    live: FxHashMap<ProcessKey, Live>,
    pub rows: Vec<Row>,
    pub owners: Owners,
    pub kills: Kills,
    /// Only where the target is a cgroup.
    pub starts: Option<Starts>,
    /// The sum of the rows that have left the table, and their number.
    pub retired: (Window, u64),
    /// The length of the table after the last retiring.
    rows_kept: usize,
    threads: u64,
    pub most_threads: u64,
}

impl Processes {
    pub fn live(&self, process: ProcessKey) -> Option<Live> {
        self.live.get(&process).copied()
    }

    /// Adds the row of a new image, and returns its index.
    pub fn start(&mut self, process: ProcessKey, parent: Option<ProcessKey>, space: SpaceId, row: Row) -> u32 {
        let index = self.rows.len() as u32;
        self.rows.push(row);
        self.live.insert(process, Live { row: index, space, parent, threads: 0 });
        self.count_threads(process, 1);
        index
    }

    pub fn count_threads(&mut self, process: ProcessKey, change: i64) {
        let Some(live) = self.live.get_mut(&process) else { return };
        let threads = live.threads.saturating_add_signed(change);
        self.threads = self.threads + threads - std::mem::replace(&mut live.threads, threads);
        self.most_threads = self.most_threads.max(self.threads);
    }

    /// Notes that a row's process has ended, and how, if that is known.
    pub fn exit(&mut self, row: u32, death: Option<Death>) -> Exit {
        let exit = death.map_or(Exit::default(), |death| {
            let exit = Exit::from_wait_status(death.status);
            // The kernel also marks a task that was dying anyway, to give it memory for its exit.
            Exit { oom_killed: death.oom_victim && exit.signal == Some(SIGKILL), ..exit }
        });
        *self.rows[row as usize].exit.insert(exit)
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// Whether the target ends with this row's process. No one process's end is a cgroup's.
    pub fn ends_with(&self, row: u32) -> bool {
        self.live.len() == 1 || (self.starts.is_none() && self.rows[row as usize].pid == self.rows[0].pid)
    }

    /// Ends the process's present image.
    pub fn end_image(&mut self, process: ProcessKey, at_ns: u64) -> Option<Live> {
        let live = self.live.remove(&process)?;
        self.threads -= live.threads;
        self.rows[live.row as usize].window.end_ns = Some(at_ns);
        Some(live)
    }

    /// That of the image that had this pid then.
    pub fn window_of(&mut self, pid: u32, at_ns: u64) -> Option<&mut Window> {
        let row = self.rows.iter_mut().rev().find(|row| row.pid == pid && row.window.start_ns <= at_ns);
        row.map(|row| &mut row.window)
    }

    pub fn has_too_many_rows(&self) -> bool {
        self.rows.len() >= self.rows_kept + RETIRING_BATCH
            && (self.starts.is_some() || self.rows[0].started_by == StartedBy::Attach)
    }

    /// Drops all rows but the latest, the largest, those with one of the `shares`, and those that are referred to.
    pub fn retire<'a>(&'a mut self, shares: &[Option<u64>], elsewhere: impl Iterator<Item = &'a mut u32>) {
        let all = 0..self.rows.len() as u32;
        let mut largest = Vec::from_iter(all.clone());
        largest.sort_by_key(|&id| Reverse(self.rows[id as usize].window.peaks[Metric::PeakFootprint].bytes));
        let at_peak = all.clone().filter(|&id| shares[id as usize].is_some());
        let mut kept: BTreeSet<u32> =
            largest.into_iter().take(LARGEST_KEPT).chain(at_peak).chain(all.rev().take(LATEST_KEPT)).collect();
        // The first row is the first owner's.
        let references: Vec<_> = (self.live.values_mut().map(|live| &mut live.row))
            .chain(self.owners.list.iter_mut().map(|owner| &mut owner.process_id))
            .chain(self.kills.latest.iter_mut().flat_map(OomKill::process_ids))
            .chain(elsewhere)
            .collect();
        kept.extend(references.iter().map(|id| **id));
        let kept = Vec::from_iter(kept);
        let renumber = |id: u32| kept.binary_search(&id).ok().map(|index| index as u32);
        for id in references {
            *id = renumber(*id).expect("a row that is referred to is kept");
        }
        for (row, id) in std::mem::take(&mut self.rows).into_iter().zip(0..) {
            if renumber(id).is_some() {
                self.rows.push(Row { parent: row.parent.and_then(renumber), ..row });
            } else {
                self.retired.0.absorb(&row.window);
                self.retired.1 += 1;
            }
        }
        self.rows_kept = self.rows.len();
    }
}
