//! The largest call sites of a view, in a form that stands alone in the JSON report.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Frame, FrameKind, Profile, Site, View};
use crate::metric::Metric;

/// Stacks that agree in this many innermost frames count as one site.
pub const FRAMES: usize = 6;
/// How many sites a report lists for each metric.
pub const LISTED: usize = 20;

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
    /// Only in `own_sites` and `own_stacks`, where `frames` are those of the largest stack that the site stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<OwnCode>,
}

/// Where stacks leave the user's own code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnCode {
    /// The innermost frame of own code, and then the own callers that all the stacks share.
    pub frames: Vec<String>,
    /// The next caller, of at least half of the bytes.
    pub main_caller: Option<String>,
    /// The library function that the first frame calls, or `import NAME`.
    pub call: Option<String>,
}

/// What the stacks that count as one site have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place<'a> {
    pub program: &'a str,
    /// Each is one more than a frame's index, or 0 beyond the stack's end.
    frames: [u32; FRAMES],
}

impl Profile {
    /// Puts the largest sites of these metrics into the report, under its blame.
    pub fn list_top_sites(&mut self, metrics: Vec<Metric>) {
        let top = |metric| self.top_sites(View { metric, blame: self.report.settings.blame }, LISTED);
        self.report.top_sites = metrics.into_iter().map(|metric| (metric, top(metric))).collect();
    }

    /// Largest first.
    pub fn top_sites<'a>(&'a self, view: View, most: usize) -> Vec<TopSite> {
        let (place_of, mut groups) = (self.places(), FxHashMap::<Place, (u64, u64)>::default());
        for site in &self.sites {
            let (value, requested) = (site.value(view), site.requested(view).unwrap_or(0));
            if value > 0 || requested > 0 {
                let group = groups.entry(place_of(site)).or_default();
                *group = (group.0 + value, group.1 + requested);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().filter(|(_, (value, _))| *value > 0).collect();
        let rank = |&(place, (value, _)): &(Place<'a>, (u64, u64))| (Reverse(value), place);
        if groups.len() > most {
            groups.select_nth_unstable_by_key(most, rank);
            groups.truncate(most);
        }
        groups.sort_unstable_by_key(rank);
        groups
            .into_iter()
            .map(|(place, (value, requested))| TopSite {
                value,
                requested_bytes: (requested > 0).then_some(requested),
                program: place.program.to_owned(),
                frames: self.frame_names(place),
                own: None,
            })
            .collect()
    }

    /// The innermost frames of a site, as [`TopSite`] has them.
    pub fn inner_frames(&self, site: &Site) -> Vec<String> {
        self.frame_names(self.places()(site))
    }

    /// A function that gives the place of a site.
    pub fn places<'a>(&'a self) -> impl Fn(&Site) -> Place<'a> {
        // The search for an interpreted frame walks a native stack to its root, which would be most of a profile's cost.
        let has_interpreted = self.calls.frames.iter().any(Frame::is_interpreted);
        move |site| {
            // Someone who wrote Python wants their own line, and not the extension code below it.
            let native = has_interpreted.then(|| self.calls.stack(site.stack).position(Frame::is_interpreted));
            self.place(site, native.flatten().unwrap_or(0))
        }
    }

    /// Of the `native` innermost frames, only a mapped file is kept.
    fn place(&self, site: &Site, native: usize) -> Place<'_> {
        let shown =
            |&(depth, index): &(usize, usize)| depth >= native || self.calls.frames[index].kind == FrameKind::File;
        let mut frames = self.calls.frame_indices(site.stack).enumerate().filter(shown).map(|(_, index)| index as u32);
        Place {
            program: self.program(site),
            frames: std::array::from_fn(|_| frames.next().map_or(0, |index| index + 1)),
        }
    }

    pub fn frame_names(&self, place: Place) -> Vec<String> {
        let indices = place.frames.into_iter().filter_map(|frame| frame.checked_sub(1));
        indices.map(|index| self.calls.frames[index as usize].to_string()).collect()
    }
}
