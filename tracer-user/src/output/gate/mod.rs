//! The gate's verdict in each format.

pub mod verdict;
