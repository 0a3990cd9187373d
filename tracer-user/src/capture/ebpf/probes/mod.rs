//! Heap probes: placing them in each process in time, what they cost, and removing them.

pub mod budget;
mod closers;
mod hazards;
pub mod hold;
pub mod keeper;
mod links;
pub mod meter;
pub mod prober;
pub mod rendezvous;
pub mod returns;
#[cfg(test)]
mod tests;
