//! A reading: the counters of the whole tree at one moment.
//!
//! The model looks for a peak after every event. A reading sends all that has fallen before anything that has risen,
//! so no state on the way is above both the last reading and this one.

use super::counters::Counters;
use super::memory_files::MemoryFiles;
use super::processes::{Processes, Sight};
use super::sharing::{Occasion, Shares};
use crate::host::clock::now_ns;

#[derive(Default)]
pub struct Readings {
    wants_stacks: bool,
    pub shares: Shares,
    /// The highest sums so far. Stacks matter only at a reading that passes one.
    highest_anon: u64,
    highest_resident: u64,
}

impl Readings {
    pub fn new(wants_stacks: bool) -> Self {
        Self { wants_stacks, ..Self::default() }
    }

    /// Reports the memory that a new process comes with.
    pub fn carry(&mut self, all: &mut Processes, pid: u32, counters: Counters) {
        self.shares.inherit(counters.anon);
        let space = all.spaces.get_mut(&all.by_pid[&pid].space).expect("a process has a space");
        space.start_with(counters, &mut all.events);
    }

    pub fn take(&mut self, all: &mut Processes, memory_files: &mut MemoryFiles, occasion: Occasion) {
        let (now_ns, mut anon, mut resident) = (now_ns(), 0, 0);
        for space in all.spaces.values_mut() {
            let mut cpu_ns = 0;
            for &pid in &space.users {
                cpu_ns += all.by_pid.get_mut(&pid).map_or(0, |process| process.take_cpu_ns(pid, &mut all.events));
            }
            self.shares.cpu_since_sample_ns += cpu_ns;
            let user = &all.by_pid[&space.users[0]];
            if user.sight != Sight::Launching {
                space.read(user.threads[0], cpu_ns > 0, now_ns);
            }
            space.extend_stack(&mut all.events);
            anon += space.counters.anon;
            resident += space.counters.resident();
        }
        let is_peak = anon > self.highest_anon || resident > self.highest_resident;
        (self.highest_anon, self.highest_resident) = (anon.max(self.highest_anon), resident.max(self.highest_resident));
        for space in all.spaces.values_mut() {
            let user = &all.by_pid[&space.users[0]];
            if user.sight == Sight::Traced {
                let for_stacks = self.wants_stacks && (is_peak || occasion == Occasion::Fork(space.id));
                space.place_pages(user.threads[0], for_stacks, &mut all.events);
            }
            space.report(false, &mut all.events);
        }
        memory_files.refresh(all.readers());
        memory_files.report(&mut all.events);
        let spaces: Vec<_> = all.spaces.values().map(|space| (space, all.reader(space.users[0]))).collect();
        self.shares.report(occasion, &spaces, memory_files.bytes(), &mut all.events);
        all.spaces.values_mut().for_each(|space| space.report(true, &mut all.events));
    }
}
