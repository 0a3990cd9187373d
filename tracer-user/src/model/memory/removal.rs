//! The end of the heap probes, from which on there is one blame in place of two.

use super::Memory;
use crate::event::{Doubt, Loss, SpaceId, Span, StackId};
use crate::metric::Metric;
use crate::model::processes::Row;
use crate::model::sites::Bytes;
use crate::model::space::Space;
use crate::model::window::{Epoch, PerPeak};

pub struct Removal {
    pub at_ns: u64,
    keeps_blame: bool,
    epochs: PerPeak<Epoch>,
}

impl Memory {
    pub fn remove_probes(&mut self, rows: &mut [Row], keeps_blame: bool) {
        self.removal = Some(Removal { at_ns: self.whole.now_ns, keeps_blame, epochs: self.books.sites.epochs.clone() });
        for id in Vec::from_iter(self.members.keys().copied().filter(|_| keeps_blame)) {
            self.change(rows, id, Space::keep_blame);
        }
        self.forget(rows, Loss::Heap);
        self.whole.window.doubt(Doubt::ProbesRemoved);
    }

    pub fn claim(&mut self, rows: &mut [Row], id: SpaceId, span: &Span, stack: Option<StackId>) {
        if let Some(stack) = stack.filter(|_| self.removal.as_ref().is_some_and(|removal| removal.keeps_blame)) {
            self.change(rows, id, |space, books| space.claim(books, span, stack));
        }
    }

    /// Whether the moment of this peak came when the probes were gone.
    pub fn peaked_without_probes(&self, metric: Metric) -> bool {
        self.removal.as_ref().is_some_and(|removal| removal.epochs[metric] != self.books.sites.epochs[metric])
    }

    /// A site's bytes at some moment, with the blame that was the better one then in place of both.
    pub fn best_blame(&self, bytes: Bytes, is_without_probes: bool) -> Bytes {
        match &self.removal {
            Some(_) if is_without_probes => Bytes { held: bytes.touched, touched: bytes.touched, ..Bytes::default() },
            Some(Removal { keeps_blame: true, .. }) => Bytes { touched: bytes.held, ..bytes },
            _ => bytes,
        }
    }
}
