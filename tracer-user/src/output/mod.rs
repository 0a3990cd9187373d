//! One file for each way to show a profile. Text that comes from the target stays text in all of them.

pub mod chart;
pub mod console;
pub mod csv;
pub mod destination;
pub mod diff;
pub mod explain;
mod flame;
pub mod folded;
pub mod format;
pub mod gate;
pub mod inspection;
pub mod json;
pub mod massif;
pub mod page;
pub mod pprof;
pub mod prometheus;
pub mod service;
pub mod site_name;
pub mod summary;
pub mod svg;
pub mod terminal;
pub mod text;
