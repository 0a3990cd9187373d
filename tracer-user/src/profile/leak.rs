//! The sites whose live bytes keep growing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Blame, OwnCode};

/// Growth that has gone on without a break, up to the moment of the profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sustained {
    pub bytes_per_second: u64,
    /// For how long it has been seen growing.
    pub age_ns: u64,
    /// What it has gained in that time.
    pub grown_bytes: u64,
}

/// How one site is growing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trend {
    /// An index into the profile's sites.
    pub site: usize,
    pub blame: Blame,
    pub live_bytes: u64,
    /// In bytes a second, over the last ten seconds or so.
    pub recent_rate: u64,
    pub sustained: Option<Sustained>,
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
}
