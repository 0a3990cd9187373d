//! Waiting for a descriptor in the runtime.

use std::os::fd::{AsFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Lets the runtime wait until a descriptor is readable.
pub fn pollable(descriptor: impl AsFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    let copy = descriptor.as_fd().try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the copy, so it stays open.
    Ok(unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }?)
}
