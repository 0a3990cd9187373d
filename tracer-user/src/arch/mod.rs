//! All that depends on the processor. Each architecture has a folder with the same items.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod native;
mod pages;
mod terms;

pub use native::*;
pub use pages::{SMALLEST_PAGE, huge_page_size, page_size};
pub use terms::{FaultEvent, Flow, Goal, ReturnCall};

/// Its tests need no such processor.
#[cfg(all(test, not(target_arch = "aarch64")))]
#[allow(dead_code, unused_imports)]
#[path = "aarch64/code/mod.rs"]
mod aarch64_code;
