//! Judgements about profiles: what changed, limits and their verdicts, and the smallest limit that a job survives.

pub mod diff;
pub mod gate;
mod search;

pub use search::{Search, Step};
