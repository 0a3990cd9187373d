//! Limits, whether a run is within them, and what is to blame when it is not.

mod baseline;
mod budget;
mod causes;
mod entry;
mod limit;
mod reading;
mod suppression;
mod tolerance;
mod verdict;

pub use baseline::{Baseline, Comparison};
pub use budget::Budget;
pub use causes::{Cause, CauseKind};
pub use limit::{Limit, Subject};
pub use suppression::Suppression;
pub use tolerance::Tolerance;
pub use verdict::{Check, Finding, Outcome, Verdict};
