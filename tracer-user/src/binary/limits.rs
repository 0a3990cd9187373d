//! Bounds on what the target's files can make tracer keep. docs/security.md lists every limit.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};

use crate::metric::size;

/// For the sections and tables of all files together.
const MAX_KEPT_BYTES: u64 = 2 << 30;
pub const MAX_NAME_BYTES: usize = 4096;

/// It counts this process's memory, so there is one for all traces and threads.
static KEPT_BYTES: AtomicU64 = AtomicU64::new(0);

/// A share of the memory that tracer will spend on the target's files. Dropping it gives the share back.
#[derive(Default)]
pub struct Claim(u64);

impl Claim {
    /// To be called before the memory is allocated.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        let add = |kept: u64| kept.checked_add(bytes).filter(|&sum| sum <= MAX_KEPT_BYTES);
        let fits = KEPT_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        ensure!(fits, "tracer keeps at most {} for all the target's files together", size(MAX_KEPT_BYTES));
        self.0 += bytes;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Bytes from a file, with the claim that pays for them.
#[derive(Default)]
pub struct Kept {
    bytes: Vec<u8>,
    _claim: Claim,
}

impl Kept {
    /// `make` is called only if `length` bytes can be claimed.
    pub fn make(length: u64, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Self> {
        let mut claim = Claim::default();
        claim.grow(length)?;
        Ok(Self { bytes: make()?, _claim: claim })
    }
}

impl Deref for Kept {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A name or path of at most [`MAX_NAME_BYTES`], and an ellipsis if it was longer.
pub fn clipped(name: &str) -> String {
    let kept = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    if kept.len() < name.len() { format!("{kept}…") } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_refused_past_the_limit_and_given_back_when_dropped() {
        for _ in 0..3 {
            let mut claim = Claim::default();
            claim.grow(MAX_KEPT_BYTES / 2 + 1).unwrap();
            assert!(Claim::default().grow(MAX_KEPT_BYTES / 2).is_err());
            assert!(claim.grow(u64::MAX).is_err());
        }
    }

    #[test]
    fn a_long_name_is_cut_between_letters() {
        assert_eq!(clipped("main"), "main");
        assert_eq!(clipped(&"€".repeat(2000)), "€".repeat(MAX_NAME_BYTES / 3) + "…");
    }
}
