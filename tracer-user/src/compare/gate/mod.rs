//! Limits, and whether a run is within them.

mod limit;
mod verdict;

pub use limit::Limit;
pub use verdict::{Check, Finding, Verdict};
