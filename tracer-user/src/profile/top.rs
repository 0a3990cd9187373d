//! The largest call sites of a view, in a form that stands alone in the JSON report.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Frame, FrameKind, Profile, Site, View};

/// Stacks that agree in this many innermost frames count as one site.
const FRAMES: usize = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopSite {
    /// Its part of the metric.
    pub value: u64,
    /// For resident memory: what the site had allocated or mapped at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_bytes: Option<u64>,
    /// The name of the program.
    pub program: String,
    /// Up to six frames, innermost first. A stack with Python frames starts at the innermost of them.
    pub frames: Vec<String>,
}

/// What the stacks that count as one site have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place<'a> {
    pub program: &'a str,
    /// Each is one more than a frame's index, or 0 beyond the stack's end.
    frames: [u32; FRAMES],
}

impl Profile {
    pub fn top_sites(&self, view: View, most: usize) -> Vec<TopSite> {
        let mut groups = FxHashMap::<Place, (u64, u64)>::default();
        for site in &self.sites {
            let (value, requested) = (site.value(view), site.requested(view).unwrap_or(0));
            if value > 0 || requested > 0 {
                let group = groups.entry(self.place(site)).or_default();
                *group = (group.0 + value, group.1 + requested);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().filter(|(_, (value, _))| *value > 0).collect();
        groups.sort_unstable_by_key(|&(place, (value, _))| (Reverse(value), place));
        groups
            .into_iter()
            .take(most)
            .map(|(place, (value, requested))| TopSite {
                value,
                requested_bytes: (requested > 0).then_some(requested),
                program: place.program.to_owned(),
                frames: self.frame_names(place),
            })
            .collect()
    }

    /// The innermost frames of a site, as [`TopSite`] has them.
    pub fn inner_frames(&self, site: &Site) -> Vec<String> {
        self.frame_names(self.place(site))
    }

    pub(super) fn place(&self, site: &Site) -> Place<'_> {
        // Someone who wrote Python wants their own line, and not the extension code below it.
        let native = self.calls.stack(site.stack).position(Frame::is_interpreted).unwrap_or(0);
        let shown =
            |&(depth, index): &(usize, usize)| depth >= native || self.calls.frames[index].kind == FrameKind::File;
        let mut frames = self.calls.frame_indices(site.stack).enumerate().filter(shown).map(|(_, index)| index as u32);
        Place {
            program: self.program(site),
            frames: std::array::from_fn(|_| frames.next().map_or(0, |index| index + 1)),
        }
    }

    pub(super) fn frame_names(&self, place: Place) -> Vec<String> {
        let indices = place.frames.into_iter().filter_map(|frame| frame.checked_sub(1));
        indices.map(|index| self.calls.frames[index as usize].to_string()).collect()
    }
}
