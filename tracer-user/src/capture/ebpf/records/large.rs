//! Choosing the processes that get a probe on large requests, once the heap probes are gone.

use tracer_ebpf::record::{Level, cause, counter};

use super::Tracker;
use crate::arch::page_size;
use crate::host::snapshot;

/// A smaller process has little that it could reuse, and most of those end soon.
const LARGE_BYTES: u64 = 8 << 20;

impl Tracker {
    #[inline]
    pub(super) fn note_size(&mut self, level: &Level) {
        let (id, is_large) =
            (level.header.space, level.header.detail == counter::ANON && level.pages * page_size() >= LARGE_BYTES);
        // A fork starts as large as its parent, and mostly becomes another program at once.
        let counts = || level.cause != cause::START || self.found.unread.iter().any(|&(space, _)| space == id);
        if is_large
            && counts()
            && self.spaces.get_mut(&id).is_some_and(|space| !std::mem::replace(&mut space.is_large, true))
        {
            self.grown.insert(id);
        }
    }

    /// It only improves the blame, which is labelled either way, so a failure is no doubt.
    pub fn probe_large_requests(&mut self) {
        for space in self.grown.drain().filter_map(|id| self.spaces.get(&id)) {
            let modules = space.code.codes().filter_map(|code| self.stacks.unwinder.table.code(code).module.as_ref());
            // The process is not stopped, so by now its pid could be someone else's.
            for module in
                modules.filter(|it| !it.large_path().is_empty() && snapshot::existed_at(space.pid, space.latest_ns))
            {
                self.kernel.lock().cover_large(space.pid, module).unwrap_or_else(|error| log::debug!("{error:#}"));
            }
        }
    }
}
