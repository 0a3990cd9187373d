//! The largest call sites of a view, in a form that stands alone in the JSON report.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Frame, FrameKind, Profile, View};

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

impl Profile {
    pub fn top_sites(&self, view: View, most: usize) -> Vec<TopSite> {
        let mut groups = FxHashMap::<(&str, [Option<u32>; FRAMES]), (u64, u64)>::default();
        for site in &self.sites {
            let (value, requested) = (site.value(view), site.requested(view).unwrap_or(0));
            if value > 0 || requested > 0 {
                // Someone who wrote Python wants their own line, and not the extension code below it.
                let native = self.calls.stack(site.stack).position(Frame::is_interpreted).unwrap_or(0);
                let shown = |&(depth, index): &(usize, usize)| {
                    depth >= native || self.calls.frames[index].kind == FrameKind::File
                };
                let mut frames =
                    self.calls.frame_indices(site.stack).enumerate().filter(shown).map(|(_, index)| index as u32);
                let group = groups.entry((self.program(site), std::array::from_fn(|_| frames.next()))).or_default();
                *group = (group.0 + value, group.1 + requested);
            }
        }
        let mut groups: Vec<_> = groups.into_iter().filter(|(_, (value, _))| *value > 0).collect();
        groups.sort_unstable_by_key(|&(key, (value, _))| (Reverse(value), key));
        groups
            .into_iter()
            .take(most)
            .map(|((program, frames), (value, requested))| TopSite {
                value,
                requested_bytes: (requested > 0).then_some(requested),
                program: program.to_owned(),
                frames: frames.iter().flatten().map(|&index| self.calls.frames[index as usize].to_string()).collect(),
            })
            .collect()
    }
}
