//! Judgements about profiles: limits and their verdicts, and the search for the smallest limit that a job survives.

pub mod gate;
mod search;

pub use search::{Search, Step};
