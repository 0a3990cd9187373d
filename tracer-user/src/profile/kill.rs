//! The OOM killer's victims, and what is known of each death.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TopSite;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OomKill {
    /// The victim's id in `processes`.
    pub process_id: u32,
    pub at_ns: u64,
    /// The ids of the processes with the most memory at that moment, largest first, with their own footprints.
    pub holders: Vec<(u32, u64)>,
    /// The largest memory files at that moment, by path.
    #[serde(default)]
    pub files: Vec<(String, u64)>,
    /// The tree's footprint at that moment.
    #[serde(default)]
    pub footprint_bytes: Option<u64>,
    /// The limit of the targets' cgroup, where that is known.
    #[serde(default)]
    pub limit_bytes: Option<u64>,
    /// Null for a kill that came with the one before it, and where no report was made of it.
    #[serde(default)]
    pub post_mortem: Option<PostMortem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PostMortem {
    /// The largest sites of the footprint at that moment, as in `own_sites`.
    pub held: Vec<TopSite>,
    /// What sites had gained: in the last ten seconds or so, or for as long as they had kept growing.
    pub grown: Vec<TopSite>,
}

impl OomKill {
    /// Why no limit follows from a trace that has one.
    pub const DOUBT: &str = "the OOM killer cut the job short; give it more memory, or use `tracer fit`";
    /// How many of the latest kills a report lists.
    pub const LISTED: usize = 256;

    pub fn process_ids(&mut self) -> impl Iterator<Item = &mut u32> {
        self.holders.iter_mut().map(|(id, _)| id).chain([&mut self.process_id])
    }

    /// Whether one more may wait for its report, given the number of sites of each that does. Kills can come faster
    /// than reports are made.
    pub fn may_wait(waiting: impl ExactSizeIterator<Item = usize>) -> bool {
        waiting.len() < 4 || (waiting.len() < Self::LISTED && waiting.sum::<usize>() < 200_000)
    }
}

/// Carries each post-mortem from the profile of its own kill to the later ones. Each is kept with the time of its kill.
#[derive(Default)]
pub struct PostMortems(VecDeque<(u64, PostMortem)>);

impl PostMortems {
    pub fn exchange(&mut self, kills: &mut [OomKill]) {
        for OomKill { at_ns, post_mortem, .. } in kills {
            match post_mortem {
                Some(new) => self.0.push_back((*at_ns, new.clone())),
                None => *post_mortem = self.0.iter().find(|(known_ns, _)| known_ns == at_ns).map(|(_, it)| it.clone()),
            }
        }
        self.0.drain(..self.0.len().saturating_sub(OomKill::LISTED));
    }
}
