//! Judgements about profiles: limits and their verdicts, and the search for the smallest limit that a job survives.

mod limit;
mod search;
mod verdict;

pub use limit::Limit;
pub use search::{Search, Step};
pub use verdict::{Check, Finding, Verdict};
