//! Cgroups, in either version: tracer's own, and other people's.

pub mod container;
pub mod hierarchy;
mod limited;
pub mod members;
pub mod meter;
mod place;
mod remover;
pub mod unit;

pub use limited::Cgroup;
