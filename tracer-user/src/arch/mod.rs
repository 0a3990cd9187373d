//! All that depends on the processor. Each architecture has a folder with the same items.

mod x86_64;

pub use x86_64::*;
