//! Having the tree's pipes, sockets and inodes counted, and putting the lists together.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracer_ebpf::record::Buffer;

use crate::capture::ebpf::probes::prober::Kernel;
use crate::event::{Event, KernelEvent, Sink, SpaceId};
use crate::host::pace::Pace;
use crate::host::tmpfs::Inodes;
use crate::profile::Mode;

/// A process that moves data has its buffers counted as it goes. These are for data that others move.
const BUSY_PERIOD: Duration = Duration::from_millis(10);
const IDLE_PERIOD: Duration = Duration::from_millis(100);
/// Any pipeline holds less.
const BUSY_BYTES: u64 = 256 << 10;

pub struct Buffers {
    kernel: Kernel,
    pub inodes: Inodes,
    /// By the thread that is sending each.
    lists: FxHashMap<u64, Vec<(u64, u64)>>,
    listed_bytes: u64,
    /// For the buffers, and for the inodes.
    paces: [Pace; 2],
}

impl Buffers {
    pub fn new(kernel: Kernel, mode: Mode) -> Self {
        let (lists, mut paces) = (FxHashMap::default(), [const { Pace::one_part_in(50) }; _]);
        if mode == Mode::Run {
            // A command starts with nothing, and a short one is spared the loading of the program.
            paces[0].spent(Instant::now());
        }
        Self { kernel, inodes: Inodes::start(None), lists, listed_bytes: 0, paces }
    }

    pub fn take(&mut self, Buffer { header, counter, time, id, bytes }: Buffer, sink: &mut impl Sink) {
        if id != 0 {
            self.listed_bytes += bytes;
            return self.lists.entry(counter).or_default().push((id, bytes));
        }
        let list = self.lists.remove(&counter).unwrap_or_default();
        sink.accept(time, Event::Kernel(KernelEvent::Buffers(SpaceId(header.space), list)));
        sink.accept(time, Event::Kernel(KernelEvent::Descriptors(SpaceId(header.space), bytes)));
    }

    /// `pid` is any process of the tree. To be called when every record so far has been taken.
    pub fn count_if_due(&mut self, pid: Option<u32>, sink: &mut impl Sink) {
        if self.paces[0].allows_every(if self.listed_bytes >= BUSY_BYTES { BUSY_PERIOD } else { IDLE_PERIOD }) {
            let started = Instant::now();
            self.count_buffers();
            self.paces[0].spent(started);
        }
        if self.paces[1].allows_every(BUSY_PERIOD) {
            let started = Instant::now();
            self.count_inodes(pid, sink);
            self.paces[1].spent(started);
        }
    }

    /// The lists come through the ring.
    pub fn count_buffers(&mut self) {
        self.listed_bytes = 0;
        let counted = self.kernel.lock().programs.count_buffers();
        counted.unwrap_or_else(|error| log::debug!("cannot count the buffers: {error:#}"));
    }

    pub fn count_inodes(&mut self, pid: Option<u32>, sink: &mut impl Sink) {
        let made = self.kernel.lock().programs.errands.counts().map_or(0, |counts| counts.totals.inodes_made);
        if let Some(count) = self.inodes.recount(made, pid) {
            sink.accept(0, Event::Kernel(KernelEvent::Inodes(count)));
        }
    }
}
