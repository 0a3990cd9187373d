//! `--update-baseline`

use anyhow::{Result, bail};

use super::limits::Limits;
use crate::host::caller::Caller;
use crate::output::console::{BadUsage, say};
use crate::output::destination::Destination;
use crate::output::json;
use crate::output::text::printable;
use crate::profile::{Findings, Stored, recording};

/// A baseline that is a recording stays one. Any other is a JSON report.
pub struct BaselineFile {
    file: Destination,
    is_recording: bool,
}

impl BaselineFile {
    pub fn open(limits: &Limits, stored_runs: &[Stored], caller: &Caller) -> Result<Option<Self>> {
        let Some(path) = limits.baseline_path.as_ref().filter(|_| limits.updates_baseline) else { return Ok(None) };
        let is_recording = limits.baseline.as_ref().is_some_and(|old| old.profile().is_some());
        if is_recording && stored_runs.iter().any(|run| run.profile().is_none()) {
            bail!(BadUsage(format!("{} is a recording, so --from needs one too", path.display())));
        }
        Ok(Some(Self { file: Destination::open(path, caller)?, is_recording }))
    }

    pub fn write(self, run: Findings, limits: &Limits) -> Result<()> {
        let name = printable(&self.file.path.display().to_string());
        let mut contents = Vec::new();
        match run.profile.filter(|_| self.is_recording) {
            Some(profile) => recording::write(profile, &mut contents)?,
            None => json::write(run.report, &mut contents)?,
        }
        self.file.write(|out| out.write_all(&contents))?;
        let figures = limits.comparisons.iter().map(|comparison| {
            let metric = comparison.metric;
            let old = limits.baseline.as_ref().map(|old| format!("{} → ", old.report().metrics[&metric].text()));
            format!("{metric} {}{}", old.unwrap_or_default(), run.report.metrics[&metric].text())
        });
        say(&format!("tracer: wrote the baseline {name}: {}\n", figures.collect::<Vec<_>>().join(", ")));
        Ok(())
    }
}
