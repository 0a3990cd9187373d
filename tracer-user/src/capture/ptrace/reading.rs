//! A reading: the counters of the whole tree at one moment.
//!
//! The model looks for a peak after every event. A reading sends all that has fallen before anything that has risen,
//! so no state on the way is above both the last reading and this one.

use super::tree::Tree;
use crate::event::SpaceId;
use crate::host::clock::now_ns;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Timer,
    /// A call is about to give memory back.
    Release,
    /// An address space or the trace is about to end, so there is no later chance.
    End,
    /// This space has just been copied.
    Fork(SpaceId),
}

/// The highest sums so far. Stacks matter only at a reading that passes one.
#[derive(Default)]
pub struct Highest {
    anon: u64,
    resident: u64,
}

impl Tree {
    /// A thread through which `/proc` shows the space.
    pub fn reader(&self, space: SpaceId) -> u32 {
        self.processes[&self.spaces[&space].users[0]].threads[0]
    }

    pub fn read(&mut self, occasion: Occasion) {
        let (now_ns, mut anon, mut resident) = (now_ns(), 0, 0);
        let readers: Vec<_> = self.spaces.keys().map(|&id| (id, self.reader(id))).collect();
        for &(id, thread) in &readers {
            let space = self.spaces.get_mut(&id).expect("it was just listed");
            let mut cpu_ns = 0;
            for &pid in &space.users {
                cpu_ns += self.processes.get_mut(&pid).map_or(0, |process| process.take_cpu_ns(pid, &mut self.events));
            }
            self.shares.cpu_since_sample_ns += cpu_ns;
            if self.processes[&space.users[0]].polled.as_ref().is_none_or(|polled| polled.has_started()) {
                space.read(thread, cpu_ns > 0, now_ns);
            }
            space.extend_stack(&mut self.events);
            anon += space.counters.anon;
            resident += space.counters.resident();
        }
        let is_peak = anon > self.highest.anon || resident > self.highest.resident;
        self.highest = Highest { anon: anon.max(self.highest.anon), resident: resident.max(self.highest.resident) };
        for &(id, thread) in &readers {
            let space = self.spaces.get_mut(&id).expect("it was just listed");
            if self.processes[&space.users[0]].polled.is_none() {
                let for_stacks = self.stacks.wanted && (is_peak || occasion == Occasion::Fork(id));
                space.place_pages(thread, for_stacks, &mut self.events);
            }
            space.report(false, &mut self.events);
        }
        self.refresh_memory_files();
        self.memory_files.report(&mut self.events);
        let spaces: Vec<_> = readers.iter().map(|(id, thread)| (&self.spaces[id], *thread)).collect();
        self.shares.report(occasion, &spaces, self.memory_files.bytes(), &mut self.events);
        for space in self.spaces.values_mut() {
            space.report(true, &mut self.events);
        }
    }

    pub fn refresh_memory_files(&mut self) {
        self.memory_files.refresh(self.processes.values().map(|process| process.threads[0]));
    }
}
