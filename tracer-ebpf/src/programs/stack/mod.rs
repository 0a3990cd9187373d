//! The target's call stacks: walking them, and giving each an id.

pub mod capture;
pub mod python;
pub mod rules;
mod sent;
pub mod touch;
mod walk;
