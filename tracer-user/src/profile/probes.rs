//! What the heap probes cost the target.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the heap probes cost the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeCost {
    /// A low estimate of the CPU time that they took from it. Null if that is too little to be worth measuring.
    pub cost_ns: Option<u64>,
    /// When `--max-overhead` removed them. The heap figures end there. An earlier moment is still blamed by
    /// allocation. In a later one, the blocks that were live then keep their pages, and the rest is blamed by touch.
    pub removed_at_ns: Option<u64>,
}
