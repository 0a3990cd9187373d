//! The running kernel's release, for what cannot be probed.

use procfs::KernelVersion;

/// False also when the release cannot be read.
pub fn is_before(major: u8, minor: u8) -> bool {
    KernelVersion::current().is_ok_and(|kernel| kernel < KernelVersion::new(major, minor, 0))
}
