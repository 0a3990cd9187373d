//! A result that was read from a file: a JSON report or a recording, told apart by their first bytes.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::document::{self, kind_of, read_json};
use super::recording::{self, MAGIC};
use super::{Blame, FORMAT, Profile, Report, VERSION, check};

const FOREIGN: &str = "it is neither a recording nor a JSON report of tracer; --record and --json write those";

/// Every index in it is in range, and every metric has an entry.
#[derive(Debug)]
pub enum Stored {
    Report(Box<Report>),
    Recording(Box<Profile>),
}

impl Stored {
    /// An error names the file, the cause and the fix.
    pub fn read(path: &Path) -> Result<Self> {
        document::read(path, Self::decode)
    }

    pub fn report(&self) -> &Report {
        match self {
            Self::Report(report) => report,
            Self::Recording(profile) => &profile.report,
        }
    }

    /// A JSON report has no timeline, and of the stacks only its top sites.
    pub fn profile(&self) -> Option<&Profile> {
        match self {
            Self::Report(_) => None,
            Self::Recording(profile) => Some(profile),
        }
    }

    /// Shows resident memory under another blame than it was recorded with.
    pub fn set_blame(&mut self, blame: Blame) -> Result<()> {
        let Self::Recording(profile) = self else {
            ensure!(self.report().settings.blame == blame, "another --blame needs a recording; trace with --record");
            return Ok(());
        };
        profile.report.settings.blame = blame;
        profile.list_top_sites(profile.report.top_sites.keys().copied().collect());
        Ok(())
    }

    fn decode(mut input: impl Read) -> Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        let input = start.as_slice().chain(input);
        if start == MAGIC {
            let mut profile = recording::read(input)?;
            check::profile(&mut profile).context("it is not consistent, so record it again")?;
            return Ok(Self::Recording(Box::new(profile)));
        }
        let mut report = parse_report(&read_json(input, FOREIGN)?)?;
        check::report(&mut report).context("it is not consistent, so write it again with --json")?;
        Ok(Self::Report(Box::new(report)))
    }
}

fn parse_report(json: &[u8]) -> Result<Report> {
    let (format, version) = kind_of(json)?;
    ensure!(format == FORMAT, FOREIGN);
    if version > VERSION.into() {
        bail!("it is a report of version {version}, and this tracer reads up to version {VERSION}; use a newer tracer");
    }
    serde_json::from_slice(json).context("it does not match what `tracer schema` prints")
}
