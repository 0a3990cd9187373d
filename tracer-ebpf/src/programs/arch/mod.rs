//! All that the programs know of the processor. Each architecture has a file with the same items.

#[cfg_attr(feature = "x86_64", path = "x86_64.rs")]
#[cfg_attr(feature = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::*;
