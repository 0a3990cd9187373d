//! Noticing that the heap figures miss most of a job's memory, because something other than `malloc` hands it out.

use rustc_hash::FxHashMap;

use crate::event::Doubt;
use crate::metric::Metric;
use crate::model::memory::Memory;
use crate::model::processes::{Processes, Row};
use crate::model::sites::{Content, Origin};
use crate::model::window::Window;

/// Less could be the buffers of a library or two.
const NOTABLE_BYTES: u64 = 16 << 20;

/// By executable, what was resident at the peak of anonymous memory in the mappings that it made outside any allocator.
pub struct Bypass<'a>(FxHashMap<&'a str, u64>);

impl<'a> Bypass<'a> {
    pub fn of(processes: &'a Processes, memory: &Memory) -> Self {
        let (sites, mut by_executable) = (&memory.books.sites, FxHashMap::default());
        for site in
            sites.iter().filter(|it| matches!((it.key.origin, it.key.content), (Origin::Stack(_), Content::Anon)))
        {
            let bytes = site.at_peak_anon(&sites.epochs);
            if let direct @ 1.. = bytes.held.min(bytes.own_mapped) {
                let row = processes.owners.list[site.key.owner.0 as usize].process_id;
                *by_executable.entry(&*processes.rows[row as usize].executable).or_default() += direct as u64;
            }
        }
        Self(by_executable)
    }

    pub fn in_tree(&self, whole: &Window) -> Option<Doubt> {
        doubt(self.0.values().sum(), whole)
    }

    pub fn in_row(&self, row: &Row) -> Option<Doubt> {
        doubt(row.window.peaks[Metric::PeakAnon].bytes.min(*self.0.get(&*row.executable)?), &row.window)
    }
}

fn doubt(bytes: u64, window: &Window) -> Option<Doubt> {
    (bytes >= NOTABLE_BYTES.max(window.peaks[Metric::PeakHeap].bytes)).then_some(Doubt::HeapBypassed)
}
