//! Limits, whether a run is within them, and what is to blame when it is not.

mod baseline;
mod brief;
mod brief_file;
mod budget;
mod causes;
mod check;
mod comparison;
mod entry;
mod limit;
mod phases;
mod reading;
mod suppression;
mod tolerance;
mod verdict;

pub use baseline::Baseline;
pub use brief::Brief;
pub use brief_file::FORMAT as BRIEF_FORMAT;
pub use budget::{Budget, Declaring};
pub use causes::{Cause, CauseKind};
pub use check::{Check, Finding};
pub use comparison::Comparison;
pub use limit::{Limit, Subject};
pub use suppression::Suppression;
pub use tolerance::Tolerance;
pub use verdict::{Outcome, Verdict};
