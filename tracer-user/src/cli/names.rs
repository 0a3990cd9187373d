//! `--debug-dir`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::bad_usage;
use crate::analysis::rename;
use crate::host::caller::Caller;
use crate::output::console::BadUsage;
use crate::profile::Stored;
use crate::symbolize::{Downloads, Renamer};

#[derive(clap::Args)]
pub struct DebugDirFlag {
    /// Name stripped code from the debug files or unstripped binaries anywhere in this folder; repeatable
    #[arg(long = "debug-dir", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl DebugDirFlag {
    /// Names what the recordings lack, from these folders and from debuginfod.
    pub fn apply<const N: usize>(&self, files: [&mut Stored; N], caller: &Caller) -> Result<()> {
        let has_recording = files.iter().any(|stored| stored.profile().is_some());
        let fix = "--debug-dir needs a recording; trace with --record";
        ensure!(has_recording || self.folders.is_empty(), BadUsage(fix.to_owned()));
        let mut renamer = Renamer::new(&self.folders, caller).map_err(bad_usage)?;
        for stored in files {
            if let Stored::Recording(profile) = stored
                && let Some(renamed) = renamer.rename(profile, Downloads::Awaited)
            {
                rename::apply(profile, renamed);
            }
        }
        renamer.warn_of_idle_folders();
        Ok(())
    }
}
