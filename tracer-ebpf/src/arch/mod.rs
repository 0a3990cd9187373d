//! All that both sides must know of the processor. Each architecture has a folder with the same items.

#[cfg_attr(any(target_arch = "x86_64", all(target_arch = "bpf", feature = "x86_64")), path = "x86_64/mod.rs")]
#[cfg_attr(any(target_arch = "aarch64", all(target_arch = "bpf", feature = "aarch64")), path = "aarch64/mod.rs")]
mod native;

pub use native::*;

/// Its tests need no such processor.
#[cfg(all(test, not(target_arch = "aarch64")))]
#[allow(dead_code, unused_imports)]
mod aarch64;
