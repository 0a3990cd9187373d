//! The table of metrics, their units, and how far a measured value can be trusted.

mod declared;
mod measurement;
mod quantity;
pub mod spelling;
mod table;

pub use declared::Declared;
pub use measurement::{Measurement, Metrics, Quality};
pub use quantity::{Unit, count, duration, parse_percentage, parse_size, size};
pub use table::Metric;
