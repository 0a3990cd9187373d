//! Taking mappings off the books with their pages, to move them or to set them aside.
//!
//! A call is reported when it returns, so one thread's `munmap` can arrive after another's `mmap` of the freed
//! address. The kernel never picks an address that is in use, so such an overlap shows that a removal is on its way:
//! the old mapping is set aside, and the late event applies to it.

use super::forks::Lifted;
use super::pages::Page;
use super::{Mapping, Space, length, overlap};
use crate::event::{Address, Span};
use crate::model::books::Books;

/// A stretch of one mapping with its resident pages, off the books.
pub(super) struct Piece {
    pub span: Span,
    pub mapping: Mapping,
    pub pages: Vec<(Address, Page)>,
    pub lifted: Vec<Lifted>,
}

impl Space {
    pub(super) fn make_room(&mut self, books: &mut Books, span: &Span, fixed: bool) {
        if fixed {
            return self.remove(books, span);
        }
        self.give_up(books, span);
        for piece in self.take(books, span).into_iter().filter(|piece| !piece.mapping.existing) {
            self.displaced.insert(piece.span, piece.mapping);
            for (address, page) in piece.pages {
                self.displaced_pages.insert(address, page);
            }
        }
    }

    /// Takes what was set aside in `span`, and returns it with the rest of `span`.
    fn claim_displaced(&mut self, span: &Span) -> (Vec<Piece>, Vec<Span>) {
        if span.is_empty() {
            return Default::default();
        }
        let rest = self.displaced.gaps(span).collect();
        let mut pieces = Vec::new();
        for (whole, &mapping) in self.displaced.overlapping(span) {
            let mut piece = Piece { span: overlap(whole, span), mapping, pages: Vec::new(), lifted: Vec::new() };
            self.displaced_pages.remove(&piece.span, |address, page| piece.pages.push((address, page)));
            pieces.push(piece);
        }
        self.displaced.remove(span.clone());
        (pieces, rest)
    }

    pub(super) fn unmap(&mut self, books: &mut Books, span: &Span) {
        for part in self.claim_displaced(span).1 {
            self.remove(books, &part);
        }
    }

    pub(super) fn remap(&mut self, books: &mut Books, from: Span, to: Span, fixed: bool, keep_source: bool) {
        let kept = from.start..from.start + length(&from).min(length(&to)) as u64;
        let last = kept.end.max(from.start + 1) - 1;
        let distance = to.start.wrapping_sub(from.start);
        let source = self.displaced.get(&last).or(self.mappings.get(&last)).map(|mapping| mapping.moved(distance));
        self.unmap(books, &(kept.end..from.end));
        let grown = to.start + length(&kept) as u64..to.end;
        if to.start == from.start {
            self.make_room(books, &grown, false);
        } else {
            let (mut pieces, rest) = self.claim_displaced(&kept);
            for part in rest {
                pieces.extend(self.take(books, &part));
            }
            self.make_room(books, &to, fixed);
            let moved = |address: Address| address - from.start + to.start;
            for Piece { span, mapping, pages, mut lifted } in pieces {
                if keep_source && !self.mappings.overlaps(&span) {
                    self.insert_mapping(books, span.clone(), mapping);
                }
                let pages = pages.into_iter().map(|(address, page)| (moved(address), page)).collect();
                lifted.iter_mut().for_each(|page| page.address = moved(page.address));
                let (span, mapping) = (moved(span.start)..moved(span.end), mapping.moved(distance));
                self.put(books, Piece { span, mapping, pages, lifted });
            }
        }
        if let Some(mapping) = source {
            self.insert_mapping(books, grown, mapping);
        }
    }

    pub(super) fn take(&mut self, books: &mut Books, span: &Span) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for (span, mapping) in self.parts(span) {
            let (mut pages, lifted) = (Vec::new(), self.lift(books, &span));
            self.remove_part(books, span.clone(), &mapping, |address, page| pages.push((address, page)));
            pieces.push(Piece { span, mapping, pages, lifted });
        }
        pieces
    }

    pub(super) fn put(&mut self, books: &mut Books, piece: Piece) {
        self.insert_mapping(books, piece.span, piece.mapping);
        for (address, page) in piece.pages {
            self.insert_page(books, &piece.mapping, address, page);
        }
        piece.lifted.into_iter().for_each(|page| self.lay(books, page));
    }
}
