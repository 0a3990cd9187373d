//! All that both sides must know of the processor. Another architecture would offer the same items.

mod x86_64;

pub use x86_64::*;
