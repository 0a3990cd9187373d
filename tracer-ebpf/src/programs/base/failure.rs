//! Each way in which a program gives up. They are counted where they happen, and logged when the collector asks.
//!
//! Logging on the spot would take more of the stack than the deepest programs have, and a flood of it would be dropped.

use aya_log_ebpf::debug;

use super::shared::Word;

macro_rules! failures {
    ($($name:ident: $text:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Failure { $($name),* }

        const KINDS: usize = [$($text),*].len();

        /// Logs each kind that has happened since the last call.
        #[inline(always)]
        pub fn log() {$(
            let times = count(Failure::$name);
            if LOGGED[Failure::$name as usize].replace(times) != times {
                debug!((), $text, times);
            }
        )*}
    };
}

failures! {
    RingFull: "the ring had no room for a record ({} so far)",
    RingKeptForTotals: "the ring was too full for a heap record ({} so far)",
    NoTaskStorage: "the kernel had no memory for a thread's state, or its store was busy ({} so far)",
    ThreadsLocked: "a thread could not be looked up while another task was preempted in a lookup ({} so far)",
    StartHidden: "a fork or an exec was missed while another task was preempted in a lookup ({} so far)",
    SpacesFull: "there was no room for an address space ({} so far)",
    SpaceEndMissed: "the end of an address space was found to have been missed ({} so far)",
    FilesFull: "there was no room to follow a memory file ({} so far)",
    InterpretersFull: "there was no room for a Python interpreter, whose stacks stay native ({} so far)",
    RulesFull: "there was no room for an unwind rule ({} so far)",
    NoScratch: "all of a CPU's buffers were taken ({} so far)",
    FileNotSent: "a file's path could not be sent ({} so far)",
    PathCut: "a path was too long, or unreadable ({} so far)",
    MemoryNotSent: "the ring had no room for a copy of the target's memory ({} so far)",
    MemoryUnreadable: "a page of the target was absent when it was to be copied ({} so far)",
    MappingsBusy: "a mapping could not be looked up while another thread changed them ({} so far)",
    SegmentNotFound: "a System V segment could not be looked up ({} so far)",
    StackGuessed: "a stack's outer frames were taken from an earlier one, for lack of room ({} so far)",
    StackCut: "a stack was cut at a missing rule, for lack of room ({} so far)",
    StackNotSent: "the ring had no room for a new stack ({} so far)",
    PythonTooDeep: "a Python stack was too deep ({} so far)",
    PythonUnreadable: "a Python frame or its code was unreadable ({} so far)",
    PythonCodeNotSent: "the ring had no room for a Python code object ({} so far)",
    MarkNotSent: "there was no room for the mark of a phase ({} so far)",
    NotPaused: "a thread that mapped code could not be paused ({} so far)",
}

static COUNTS: [Word; KINDS] = [const { Word::new(0) }; _];
static LOGGED: [Word; KINDS] = [const { Word::new(0) }; _];

#[inline(always)]
pub fn note(failure: Failure) {
    COUNTS[failure as usize].add(1);
}

/// Returns `is_done`.
#[inline(always)]
pub fn unless(is_done: bool, failure: Failure) -> bool {
    if !is_done {
        note(failure);
    }
    is_done
}

#[inline(always)]
pub fn count(failure: Failure) -> u64 {
    COUNTS[failure as usize].get()
}
