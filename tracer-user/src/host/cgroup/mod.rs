//! Cgroups, in either version: tracer's own, and other people's.

pub mod hierarchy;
mod limited;
pub mod members;
pub mod meter;
mod remover;

pub use limited::Cgroup;
