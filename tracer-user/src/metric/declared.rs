//! A limit that a program states for one of its own phases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Metric;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Declared {
    pub metric: Metric,
    pub bytes: u64,
    /// It holds for each site by itself.
    pub per_site: bool,
}
