//! Which pages of an address space have been seen to be resident.
//!
//! The kernel merges neighbouring mappings, so its totals for each cannot tell one call's pages from another's.

use rangemap::RangeMap;

use crate::event::{Address, Span};
use crate::host::pagemap::{Pagemap, Run};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Absent,
    Backed,
    Anon,
}

/// The accessible addresses as the model knows them, so that a scan skips what it has found before.
#[derive(Default)]
pub struct Residency(RangeMap<Address, State>);

impl Residency {
    /// A child keeps the anonymous pages, which stay `[inherited]` because they are never reported for it.
    pub fn fork(&self) -> Self {
        let inherited = |state| if state == State::Anon { State::Anon } else { State::Absent };
        Self(self.0.iter().map(|(span, &state)| (span.clone(), inherited(state))).collect())
    }

    pub fn close(&mut self, span: &Span) {
        if !span.is_empty() {
            self.0.remove(span.clone());
        }
    }

    /// The span is accessible, and keeps any pages that it has.
    pub fn open(&mut self, span: &Span) {
        for gap in self.0.gaps(span).collect::<Vec<_>>() {
            self.0.insert(gap, State::Absent);
        }
    }

    pub fn empty(&mut self, span: &Span) {
        self.close(span);
        self.open(span);
    }

    /// The pages that have come since the last scan. If under `anon_bytes` are anonymous, file pages were written to.
    pub fn scan(&mut self, thread: u32, anon_bytes: u64) -> Vec<Run> {
        let Some(pagemap) = Pagemap::open(thread) else { return Vec::new() };
        let runs_in = |wanted: State| {
            let mut runs = Vec::new();
            for (span, _) in self.0.iter().filter(|&(_, &state)| state == wanted) {
                pagemap.find(span, &mut runs);
            }
            runs
        };
        let mut runs = runs_in(State::Absent);
        if runs.iter().filter(|(_, anon)| *anon).map(|(span, _)| span.end - span.start).sum::<u64>() < anon_bytes {
            runs.extend(runs_in(State::Backed).into_iter().filter(|(_, anon)| *anon));
        }
        self.0.extend(runs.iter().map(|(span, anon)| (span.clone(), if *anon { State::Anon } else { State::Backed })));
        runs
    }
}
