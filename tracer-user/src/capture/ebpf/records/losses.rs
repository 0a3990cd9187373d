//! Noticing that records were dropped for lack of room.

use std::collections::BTreeSet;

use tracer_ebpf::record::{class, loss_mark};

use crate::capture::ebpf::errands::{Counts, Errands};
use crate::event::{Doubt, Event, Loss, Sink};

const LOSSES: [Loss; class::COUNT] = [Loss::Heap, Loss::Levels, Loss::Mappings, Loss::Processes];

pub struct Losses {
    errands: Errands,
    /// The latest in a record of each class.
    marks: [u16; class::COUNT],
    /// As last read from the kernel.
    counts: [u64; class::COUNT],
    /// Those that have not been mended.
    open: BTreeSet<Loss>,
}

impl Losses {
    pub fn new(errands: Errands) -> Self {
        Self { errands, marks: [0; _], counts: [0; _], open: BTreeSet::new() }
    }

    pub fn note_mark(&mut self, class: usize, mark: u16, sink: &mut impl Sink) {
        if std::mem::replace(&mut self.marks[class], mark) != mark {
            self.open.insert(LOSSES[class]);
            sink.accept(0, Event::Lost(LOSSES[class]));
        }
    }

    pub fn note_skip(&mut self, loss: Loss, sink: &mut impl Sink) {
        self.open.insert(loss);
        sink.accept(0, Event::Skipped(loss));
    }

    pub fn is_whole(&self) -> bool {
        self.open.is_empty()
    }

    /// Those that are to be mended. The ring must have been emptied, so that no record has an older mark.
    pub fn take(&mut self, sink: &mut impl Sink) -> BTreeSet<Loss> {
        self.check(sink);
        self.marks = self.counts.map(loss_mark);
        std::mem::take(&mut self.open)
    }

    pub fn put_back(&mut self, losses: BTreeSet<Loss>) {
        self.open.extend(losses);
    }

    /// Reports those that no later record of their class has marked yet.
    pub fn check(&mut self, sink: &mut impl Sink) {
        let Ok(Counts { totals, .. }) = self.errands.counts() else { return };
        if totals.tasks_not_followed > 0 {
            sink.accept(0, Doubt::NotFollowed.for_all());
        }
        for ((seen, lost), loss) in self.counts.iter_mut().zip(totals.lost).zip(LOSSES) {
            if std::mem::replace(seen, lost) != lost {
                self.open.insert(loss);
                sink.accept(0, Event::Lost(loss));
            }
        }
    }
}
