//! Choosing a moment of a recording.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::bad_usage;
use crate::analysis::focus::{self, Choice};
use crate::metric::Unit;
use crate::profile::Stored;

#[derive(clap::Args)]
pub struct MomentFlags {
    /// Show the footprint at this time from the start, such as 2.5s, in place of its peak
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Unit::Nanoseconds.parse(text), conflicts_with = "phase")]
    at: Option<u64>,
    /// Show the footprint of this phase, at its own peak
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
}

impl MomentFlags {
    pub fn choice(self) -> Option<Choice> {
        self.at.map(Choice::At).or(self.phase.map(Choice::Phase))
    }
}

/// `FILE`, `FILE@TIME` or `FILE@PHASE`. Either part can have an `@` of its own, so the file that exists decides.
pub fn split(word: &Path) -> Result<(PathBuf, Option<Choice>)> {
    let bytes = word.as_os_str().as_bytes();
    let mut cuts = (0..bytes.len()).rev().filter(|&at| bytes[at] == b'@' && !word.exists());
    let Some(at) = cuts.find(|&at| Path::new(OsStr::from_bytes(&bytes[..at])).is_file()) else {
        return Ok((word.into(), None));
    };
    let choice = String::from_utf8_lossy(&bytes[at + 1..]).parse().map_err(bad_usage)?;
    Ok((OsStr::from_bytes(&bytes[..at]).into(), Some(choice)))
}

pub fn apply(choice: Option<&Choice>, stored: &mut Stored, path: &Path) -> Result<()> {
    let narrowed = match (choice, stored) {
        (None, _) => Ok(()),
        (Some(choice), Stored::Recording(profile)) => focus::narrow(profile, choice),
        (Some(_), Stored::Report(_)) => Err(anyhow!("it is a JSON report; trace with --record")),
    };
    Ok(narrowed.with_context(|| format!("cannot show that moment of {}", path.display())).map_err(bad_usage)?)
}
