//! One file for each way to show a profile. Text that comes from the target stays text in all of them.

pub mod fit;
pub mod folded;
pub mod gate;
pub mod json;
pub mod summary;
pub mod text;
