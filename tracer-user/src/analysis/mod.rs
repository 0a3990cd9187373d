//! Judgements about profiles: whose code is the user's own, what changed, and limits with their verdicts.

pub mod before;
pub mod diff;
pub mod focus;
pub mod gate;
pub mod growth;
pub mod own;
mod pattern;
pub mod rename;

pub use self::pattern::Pattern;
