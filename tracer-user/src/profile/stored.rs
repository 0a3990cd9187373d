//! A result that was read from a file: a JSON report or a recording, told apart by their first bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::recording::{self, MAGIC, MAX_BYTES, too_large};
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
        let read = || {
            let file = File::open(path)?;
            let bytes = file.metadata()?.len();
            ensure!(bytes <= MAX_BYTES, too_large(bytes));
            Self::decode(file)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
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

/// The text of a JSON object. Anything else is refused by its start, as `foreign`.
pub(super) fn read_json(mut input: impl Read, foreign: &'static str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty; the run that was to write it may have failed");
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_utf16, "it is UTF-16 text; save it as UTF-8");
    let mut bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
    ensure!(bytes.trim_ascii_start().starts_with(b"{"), foreign);
    input.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, too_large(bytes.len() as u64));
    Ok(bytes)
}

/// The format and the version, which a document of any version has.
pub(super) fn kind_of(json: &[u8]) -> Result<(serde_json::Value, u64)> {
    #[derive(Deserialize)]
    struct Kind {
        #[serde(default)]
        format: serde_json::Value,
        #[serde(default)]
        version: serde_json::Value,
    }
    let Kind { format, version } = serde_json::from_slice(json).context("it is not valid JSON")?;
    Ok((format, version.as_u64().unwrap_or(0)))
}

fn parse_report(json: &[u8]) -> Result<Report> {
    let (format, version) = kind_of(json)?;
    ensure!(format == FORMAT, FOREIGN);
    if version > VERSION.into() {
        bail!("it is a report of version {version}, and this tracer reads up to version {VERSION}; use a newer tracer");
    }
    serde_json::from_slice(json).context("it does not match what `tracer schema` prints")
}
