//! Finding the smallest memory limit that a command survives, by running it under real ones.

pub mod cold;
pub mod result;
mod search;
mod trial;

use anyhow::Result;
use std::time::Duration;

pub use self::search::Search;
use self::search::Step;
pub use self::trial::{Outcome, check_limits_work, trial};
use crate::launch::Command;
use crate::output::console::say;

/// Returns the limit that is proved, if any is.
pub fn run_trials(command: &Command, search: &mut Search, runs: u32, patience: Duration) -> Result<Option<u64>> {
    loop {
        let (limit_bytes, stage) = match search.next() {
            Step::Try { limit_bytes } => (limit_bytes, "search".to_owned()),
            Step::Prove { limit_bytes, run } => (limit_bytes, format!("proof {run} of {runs}")),
            Step::Proved { limit_bytes } => return Ok(Some(limit_bytes)),
            Step::Hopeless => return Ok(None),
        };
        say(&format!("tracer: {stage}, under {} MiB: ", limit_bytes >> 20));
        let outcome = trial(command, limit_bytes, patience).inspect_err(|_| say("\n"))?;
        say(&format!("{}\n", result::outcome(&outcome)));
        search.record(outcome == Outcome::Passed);
    }
}
