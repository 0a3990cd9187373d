//! The gate's verdict in each format.

pub mod annotations;
pub mod benchmark;
pub mod junit;
pub mod markdown;
mod selection;
pub mod terminal;
mod wording;
