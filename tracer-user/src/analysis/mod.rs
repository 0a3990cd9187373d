//! Judgements about profiles: what changed, and limits with their verdicts.

pub mod diff;
pub mod gate;
