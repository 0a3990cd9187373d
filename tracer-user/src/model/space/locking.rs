//! Locks on the pages of files. Other memory is in the footprint whether it is locked or not.

use super::pieces::Piece;
use super::{Mapping, Space};
use crate::event::{Backing, FileKind, Span, StackId};
use crate::model::books::Books;
use crate::model::sites::{Content, Origin, SiteId};
use crate::model::window::Gauge;

impl Space {
    /// `None` unless the mapping is of a file on a disk. Without a `caller`, the call that mapped it stands in.
    pub(super) fn lock_site(&self, books: &mut Books, mapping: &Mapping, caller: Option<Origin>) -> Option<SiteId> {
        let Backing::File(file, FileKind::Disk) = mapping.backing else { return None };
        let origin = caller.unwrap_or(books.sites.key(mapping.site).origin);
        Some(books.sites.id(self.owner, origin, Content::Locked(file)))
    }

    pub(super) fn lock(&mut self, books: &mut Books, span: &Span, is_locked: bool, stack: Option<StackId>) {
        for (part, mapping) in self.parts(span).into_iter().filter(|(_, it)| it.lock.is_some() != is_locked) {
            let lock = is_locked.then(|| self.lock_site(books, &mapping, stack.map(Origin::Stack))).flatten();
            if lock != mapping.lock {
                for piece in self.take(books, &part) {
                    self.put(books, Piece { mapping: Mapping { lock, ..mapping }, ..piece });
                }
            }
        }
    }

    /// By how much its locked pages may be off: the resident pages of files that have no known address.
    pub fn doubtful_locked_bytes(&self) -> u64 {
        let [backed, _] = &self.remainders;
        if self.usage[Gauge::Locked] == 0 { 0 } else { (backed.carried.1 + backed.unattributed.1).unsigned_abs() }
    }
}
