//! Noticing that records were dropped for lack of room.

use tracer_ebpf::record::class;

use crate::capture::ebpf::errands::{Counts, Errands};
use crate::event::{Event, Loss, Sink};

const LOSSES: [Loss; class::COUNT] = [Loss::Heap, Loss::Levels, Loss::Mappings, Loss::Processes];

pub struct Losses {
    errands: Errands,
    /// The latest in a record of each class.
    marks: [u16; class::COUNT],
    /// As last read from the kernel.
    counts: [u64; class::COUNT],
}

impl Losses {
    pub fn new(errands: Errands) -> Self {
        Self { errands, marks: [0; _], counts: [0; _] }
    }

    pub fn note_mark(&mut self, class: usize, mark: u16, sink: &mut impl Sink) {
        if std::mem::replace(&mut self.marks[class], mark) != mark {
            sink.accept(0, Event::Lost(LOSSES[class]));
        }
    }

    /// Reports those that no later record of their class has marked yet.
    pub fn check(&mut self, sink: &mut impl Sink) {
        let Ok(Counts { totals, .. }) = self.errands.counts() else { return };
        for ((seen, lost), loss) in self.counts.iter_mut().zip(totals.lost).zip(LOSSES) {
            if std::mem::replace(seen, lost) != lost {
                sink.accept(0, Event::Lost(loss));
            }
        }
    }
}
