//! The sites whose live bytes keep growing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Blame, OwnCode, TopSite};

/// Growth that has gone on without a break, up to the moment of the profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sustained {
    pub bytes_per_second: u64,
    /// For how long it has been seen growing.
    pub age_ns: u64,
    /// What it has gained in that time.
    pub grown_bytes: u64,
}

/// A site's heap blocks, in the processes that are running. A leak frees next to none, and its oldest are as old as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blocks {
    pub live: u64,
    pub allocations: u64,
    pub frees: u64,
    /// The ages are those of a sample of the live ones.
    pub median_age_ns: Option<u64>,
    pub oldest_age_ns: Option<u64>,
}

/// What tells a leak from a cache, where it is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// It needs heap probes.
    #[serde(default)]
    pub blocks: Option<Blocks>,
    /// The name of the thread that made most of the blocks, or else of one that was seen with this stack.
    #[serde(default)]
    pub thread: Option<String>,
    /// In how many processes it grew until they ended. Its rate and its gain are then those of all of them.
    #[serde(default)]
    pub ended_processes: u64,
    /// What those still had of it at their ends.
    #[serde(default)]
    pub held_at_ends_bytes: u64,
}

impl Evidence {
    /// Whether the processes gave most of what they had gained back before they ended.
    pub fn was_freed_at_ends(&self, growth: &Sustained) -> bool {
        self.ended_processes > 0 && self.held_at_ends_bytes < growth.grown_bytes / 2
    }
}

/// How one site is growing.
#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    /// An index into the profile's sites.
    pub site: usize,
    pub blame: Blame,
    pub live_bytes: u64,
    /// In bytes a second, over the last ten seconds or so.
    pub recent_rate: u64,
    pub sustained: Option<Sustained>,
    pub evidence: Evidence,
    /// For slack: the sites whose blocks pin it, by their indices, each with its part.
    pub pins: Vec<(usize, u64)>,
}

impl Trend {
    /// In bytes a second.
    pub fn rate(&self) -> u64 {
        self.sustained.map_or(self.recent_rate, |sustained| sustained.bytes_per_second)
    }
}

/// A site whose live bytes keep growing. Its figures are estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Leak {
    #[serde(flatten)]
    pub growth: Sustained,
    /// What it holds: its heap blocks, or its resident pages.
    pub live_bytes: u64,
    /// Whether the frames are of the code that allocated the memory, or of the code that first touched it.
    pub blame: Blame,
    /// The name of the program.
    pub program: String,
    /// Up to six frames, innermost first, as in `top_sites`.
    pub frames: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<OwnCode>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// For `[allocator slack]`: the sites whose live blocks keep it from being given back, each with its part.
    #[serde(default)]
    pub pinned_by: Vec<TopSite>,
}
