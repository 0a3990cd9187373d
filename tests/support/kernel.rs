//! What the running kernel should offer, from its version alone. tracer probes for each feature, so a test that asks
//! here fails if a probe goes wrong.

use procfs::KernelVersion;

fn is_at_least(major: u8, minor: u8) -> bool {
    KernelVersion::current().unwrap() >= KernelVersion::new(major, minor, 0)
}

/// Whether resident memory can be read to the page.
pub fn has_exact_counters() -> bool {
    is_at_least(6, 2)
}
