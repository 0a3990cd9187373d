//! The flags for reports that are saved while the trace goes on.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use crate::host::caller::Caller;
use crate::live::saver::Saver;
use crate::metric::parse_size;
use crate::profile::Mode;

#[derive(Args)]
#[command(next_help_heading = "Reports during the trace")]
pub struct SavingFlags {
    /// Save a report when the footprint first passes this size; repeatable
    #[arg(long, value_name = "SIZE", value_parser = parse_threshold)]
    report_above: Vec<u64>,
    /// The folder for reports at a threshold, at an OOM kill and, with attach, on SIGUSR1 [default: the current one]
    #[arg(long, value_name = "DIR")]
    report_dir: Option<PathBuf>,
    /// Save reports of at most this many OOM kills; later ones get a line on stderr, and one in the last report
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    max_oom_reports: u64,
}

fn parse_threshold(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    ensure!(bytes >= 1 << 20, "any program passes {bytes} bytes; give at least 1MiB, and mind the unit");
    Ok(bytes)
}

impl SavingFlags {
    pub fn is_given(&self) -> bool {
        !self.report_above.is_empty() || self.report_dir.is_some()
    }

    /// It must come before any thread is started.
    pub fn open(self, caller: &Caller, mode: Mode) -> Result<Saver> {
        Saver::open(self.report_dir, self.report_above, self.max_oom_reports, caller, mode)
    }
}
