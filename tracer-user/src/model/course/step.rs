//! What an event means for the sites over time.

use crate::event::{Event, HeapEvent, MapEvent, ProcessEvent, Resize, SharingEvent, SpaceId};
use crate::model::processes::Processes;

#[derive(Clone, Copy)]
pub struct Step {
    /// The address space that causes its changes, if one does.
    pub(super) space: Option<SpaceId>,
    /// It can take memory from the site that holds it, before the level falls.
    pub(super) hides: bool,
    /// It changes the blame from allocation to touch, and whether blocks keep their pages.
    pub(super) ends_probes: Option<bool>,
}

impl Step {
    #[inline]
    pub fn of(event: &Event, processes: &Processes) -> Self {
        use MapEvent::{Break, Detach, Discard, Punch, Remap, Unmap};
        let (space, hides) = match *event {
            Event::Heap(space, _, event) => (Some(space), matches!(event, HeapEvent::Free { .. })),
            Event::Map(space, Unmap(_) | Remap { .. } | Break { .. } | Detach(_) | Discard(_) | Punch(_))
            | Event::Process(ProcessEvent::Start { space, .. } | ProcessEvent::SpaceGone { space, .. }) => {
                (Some(space), true)
            }
            Event::Level { space, .. }
            | Event::Map(space, _)
            | Event::WriteFault { space, .. }
            | Event::Sharing(SharingEvent::Charged { space, .. })
            | Event::Sharing(SharingEvent::MemoryFile { cause: Resize::Written { space, .. }, .. }) => {
                (Some(space), false)
            }
            Event::LargeBlock { space, .. } => (Some(space), true),
            Event::Process(ProcessEvent::End { process, .. } | ProcessEvent::Vanished { process }) => {
                (processes.live(process).map(|live| live.space), true)
            }
            Event::Process(ProcessEvent::ProbesRemoved { keeps_blame }) => {
                return Self { space: None, hides: true, ends_probes: Some(keeps_blame) };
            }
            _ => (None, matches!(event, Event::Lost(_) | Event::Skipped(_))),
        };
        Self { space, hides, ends_probes: None }
    }
}
