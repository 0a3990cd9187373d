//! `--own`

use anyhow::{Result, ensure};

use crate::analysis::{Pattern, own};
use crate::output::console::BadUsage;
use crate::profile::Stored;

#[derive(clap::Args)]
pub struct OwnFlag {
    /// Take these source files, folders or programs for your own code, and no others; * is any text; repeatable
    #[arg(long = "own", value_name = "GLOB")]
    patterns: Vec<Pattern>,
}

impl OwnFlag {
    pub fn globs(&self) -> Vec<String> {
        self.patterns.iter().map(Pattern::to_string).collect()
    }

    /// Lists a file's sites again, as its blame and these patterns ask. Without any, the recorded ones hold.
    pub fn apply(&self, stored: &mut Stored) -> Result<()> {
        let globs = if self.patterns.is_empty() { stored.report().own_code.clone() } else { self.globs() };
        let Stored::Recording(profile) = stored else {
            let fix = "another --own needs a recording; trace with --record, or with that --own";
            ensure!(globs == stored.report().own_code, BadUsage(fix.to_owned()));
            return Ok(());
        };
        profile.report.own_code = globs;
        own::list(profile);
        Ok(())
    }
}
