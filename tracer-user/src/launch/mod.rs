//! Starting the command, passing signals on to it, and waiting for it.

pub mod addresses;
mod child;
mod command;
pub mod inherited;
mod relay;
#[cfg(test)]
pub mod testing;
pub mod tracee;
pub mod virtualenv;
pub mod waiter;

pub use child::Waiting;
pub use command::{Command, LaunchError};
pub use relay::{Relay, Witness};
