//! The gate's verdict in each format.

pub mod annotations;
pub mod benchmark;
pub mod junit;
pub mod markdown;
pub mod terminal;
mod wording;
