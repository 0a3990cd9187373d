//! Judgements about profiles: whose code is the user's own, what changed, and limits with their verdicts.

pub mod diff;
pub mod focus;
pub mod gate;
pub mod own;
mod pattern;

pub use self::pattern::Pattern;
