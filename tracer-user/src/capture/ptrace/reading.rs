//! A reading: the counters of the whole tree at one moment.
//!
//! The model looks for a peak after every event. A reading sends all that has fallen before anything that has risen,
//! so no state on the way is above both the last reading and this one.

use std::time::Instant;

use super::buffers::{self, Buffers};
use super::counters::Counters;
use super::memory_files::MemoryFiles;
use super::processes::{Processes, Sight};
use super::queue::Queue;
use super::sharing::{Occasion, Shares};
use crate::event::{Event, KernelEvent};
use crate::host::clock::now_ns;
use crate::host::pace::Pace;
use crate::host::tmpfs::Inodes;

pub struct Readings {
    wants_stacks: bool,
    /// Threads stop only at some calls.
    is_filtered: bool,
    pub buffers: Buffers,
    pub shares: Shares,
    /// The highest sums so far. Stacks matter most at a reading that passes one.
    highest_anon: u64,
    highest_resident: u64,
    pub inodes: Inodes,
    /// The calls that may have made one.
    pub inodes_made: u64,
    inode_pace: Pace,
}

impl Readings {
    pub fn new(wants_stacks: bool, is_filtered: bool) -> Self {
        Self {
            wants_stacks,
            is_filtered,
            buffers: Buffers::default(),
            shares: Shares::default(),
            highest_anon: 0,
            highest_resident: 0,
            inodes: Inodes::start(None),
            inodes_made: 0,
            inode_pace: Pace::one_part_in(25),
        }
    }

    /// Reports the memory that a new process comes with.
    pub fn carry(&mut self, all: &mut Processes, pid: u32, counters: Counters) {
        self.shares.inherit(counters.anon);
        let space = all.spaces.get_mut(&all.by_pid[&pid].space).expect("a process has a space");
        space.start_with(counters, &mut all.events);
    }

    pub fn take(&mut self, all: &mut Processes, memory_files: &mut MemoryFiles, occasion: Occasion) {
        let (now_ns, mut anon, mut resident) = (now_ns(), 0, 0);
        let (mut needed, mut kernel, mut has_counted) = (memory_files.bytes(), Queue::default(), false);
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
            space.buffers.has_run |= cpu_ns > 0;
            let is_last = matches!(occasion, Occasion::End(pid) if pid.is_none_or(|pid| space.users.contains(&pid)));
            if user.sight != Sight::Launching && space.buffers.is_due(is_last) {
                let may_copy = user.sight == Sight::Traced && !self.is_filtered;
                self.buffers.count(
                    &mut space.buffers,
                    space.id,
                    [space.users[0], user.threads[0]],
                    may_copy,
                    &mut kernel,
                );
                has_counted = true;
            }
            anon += space.counters.anon;
            resident += space.counters.resident();
            needed += space.counters.private() + space.counters.shmem;
        }
        let is_peak = anon > self.highest_anon || resident > self.highest_resident || self.shares.may_be_peak(needed);
        (self.highest_anon, self.highest_resident) = (anon.max(self.highest_anon), resident.max(self.highest_resident));
        for space in all.spaces.values_mut() {
            let user = &all.by_pid[&space.users[0]];
            if user.sight == Sight::Traced {
                let is_due = matches!(occasion, Occasion::Timer | Occasion::Mark) || space.has_grown_much();
                let for_stacks = self.wants_stacks && (is_peak || is_due || occasion == Occasion::Fork(space.id));
                space.place_pages(user.threads[0], for_stacks, &mut all.events);
            }
            space.report(false, &mut all.events);
        }
        all.events.0.extend(kernel.0.into_iter().map(|(_, event)| (0, event)));
        if has_counted {
            buffers::doubt_unseen(all.spaces.values().map(|space| &space.buffers), &mut all.events);
        }
        self.count_inodes(all, occasion);
        memory_files.refresh(all.readers());
        memory_files.report(&mut all.events);
        let spaces: Vec<_> = all.spaces.values().map(|space| (space, all.reader(space.users[0]))).collect();
        self.shares.report(occasion, &spaces, memory_files.bytes(), &mut all.events);
        all.spaces.values_mut().for_each(|space| space.report(true, &mut all.events));
    }

    fn count_inodes(&mut self, all: &mut Processes, occasion: Occasion) {
        if occasion == Occasion::End(None) || self.inode_pace.allows() {
            let (started, pid) = (Instant::now(), all.readers().next());
            if let Some(count) = self.inodes.recount(self.inodes_made, pid) {
                all.events.send(Event::Kernel(KernelEvent::Inodes(count)));
            }
            self.inode_pace.spent(started);
        }
    }
}
