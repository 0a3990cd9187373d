//! One file for each way to show a profile. Text that comes from the target stays text in all of them.

mod chart;
pub mod csv;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod fit;
mod flame;
pub mod folded;
pub mod gate;
pub mod json;
pub mod live;
pub mod massif;
pub mod page;
pub mod pprof;
mod prometheus;
pub mod server;
pub mod summary;
pub mod svg;
pub mod terminal;
pub mod text;
