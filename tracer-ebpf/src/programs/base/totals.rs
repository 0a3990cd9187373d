//! What holds for the whole trace.

use tracer_ebpf::record::class;
use tracer_ebpf::state::Totals;

use super::failure::{self, Failure};
use super::shared::Word;

pub static LOST: [Word; class::COUNT] = [const { Word::new(0) }; _];
pub static HIGHEST_PAGES: [Word; 4] = [const { Word::new(0) }; _];
pub static CHARGES_SEEN: Word = Word::new(0);
pub static INODES_MADE: Word = Word::new(0);
pub static HUGETLB_SEEN: Word = Word::new(0);
/// Those that have been announced since the collector was last woken for code.
pub static NEW_FILES: Word = Word::new(0);
pub static PYTHON_SEEN: Word = Word::new(0);
/// The heap probes are on their way out, so a call that was seen to start may not be seen to end.
pub static HEAP_OFF: Word = Word::new(0);

/// Counts an event of this class as lost.
#[inline(always)]
pub fn lose(class: usize, why: Failure) {
    LOST[class].add(1);
    failure::note(why);
}

#[inline(always)]
pub fn read() -> Totals {
    Totals {
        lost: LOST.each_ref().map(Word::get),
        highest_pages: HIGHEST_PAGES.each_ref().map(Word::get),
        guessed_stacks: failure::count(Failure::StackGuessed),
        charges_seen: CHARGES_SEEN.get(),
        inodes_made: INODES_MADE.get(),
        files_not_followed: failure::count(Failure::FilesFull),
        tasks_not_followed: failure::count(Failure::NoTaskStorage)
            + failure::count(Failure::StartHidden)
            + failure::count(Failure::SpacesFull),
    }
}
