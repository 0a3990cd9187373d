//! Reading budgets and baselines, with the caller's rights.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use crate::analysis::gate::{BRIEF_FORMAT, Baseline, Brief, Budget, Comparison};
use crate::cli::read_stored;
use crate::host::caller::Caller;
use crate::metric::size;
use crate::output::console::BadUsage;
use crate::profile::Stored;

const MAX_BUDGET_BYTES: u64 = 256 << 10;
const MAX_BRIEF_BYTES: u64 = 64 << 20;
const PROJECT: &str = "pyproject.toml";

/// A baseline's file.
pub enum Earlier {
    Whole(Stored),
    Short(Box<Brief>),
}

impl Earlier {
    /// `None` if there is no such file yet, or it is empty.
    pub fn read_if_any(path: &Path, caller: &Caller) -> Result<Option<Self>> {
        let length = caller.with_file_rights(|| path.metadata()).map(|found| found.len());
        // A file that is no baseline is somebody's work, so it is not replaced.
        let read = || Self::read(path, caller).map_err(|error| anyhow!("{error:#}\nTo replace it, delete it."));
        length.is_ok_and(|bytes| bytes > 0).then(read).transpose()
    }

    pub fn read_usable(path: &Path, comparisons: &[Comparison], caller: &Caller) -> Result<Self> {
        let (name, found) = (path.display(), caller.with_file_rights(|| path.metadata()));
        let is_missing = found.is_err_and(|error| error.kind() == ErrorKind::NotFound);
        ensure!(!is_missing, "there is no baseline {name}; add --update-baseline to write it");
        let earlier = Self::read(path, caller)?;
        let usable = earlier.baseline(comparisons).check();
        usable
            .map_err(|cause| anyhow!("{name} cannot be a baseline: {cause}; write it again with --update-baseline"))?;
        Ok(earlier)
    }

    fn read(path: &Path, caller: &Caller) -> Result<Self> {
        // A pipe can be read only once, and is taken for a report.
        let start = caller.with_file_rights(|| if path.is_file() { first_bytes(path, 512) } else { Ok(Vec::new()) });
        let start = String::from_utf8_lossy(&start.unwrap_or_default()).to_lowercase();
        if !start.contains(BRIEF_FORMAT) || start.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
            return whole_run(path, caller).map(Self::Whole);
        }
        let brief = Brief::parse(&path.display().to_string(), &read_text(path, "baseline", MAX_BRIEF_BYTES, caller)?);
        Ok(Self::Short(
            brief.context("the baseline cannot be read; mend it, or delete it and add --update-baseline")?.into(),
        ))
    }

    pub fn baseline<'a>(&'a self, comparisons: &'a [Comparison]) -> Baseline<'a> {
        match self {
            Self::Whole(stored) => Baseline::of_run(stored.into(), comparisons),
            Self::Short(brief) => Baseline::of_brief(Brief::clone(brief), comparisons),
        }
    }
}

/// A report or a recording.
pub fn whole_run(path: &Path, caller: &Caller) -> Result<Stored> {
    let stored = read_stored(path, caller)?;
    let fix = "give the gate the whole run, written without --at and --phase";
    ensure!(stored.report().focus.is_none(), BadUsage(format!("{} is of one moment only; {fix}", path.display())));
    Ok(stored)
}

fn first_bytes(path: &Path, most: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_text(path: &Path, what: &str, most: u64, caller: &Caller) -> Result<String> {
    let (name, read) = (path.display(), caller.with_file_rights(|| first_bytes(path, most + 1)));
    let bytes = read.with_context(|| format!("cannot read the {what} {name}"))?;
    ensure!(bytes.len() as u64 <= most, "{name} is over {}, the most that a {what} may be", size(most));
    String::from_utf8(bytes).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))
}

/// The path of its baseline then starts from the working folder.
pub fn read_budget(path: &Path, caller: &Caller) -> Result<Budget> {
    let budget = Budget::parse(&path.display().to_string(), &read_text(path, "budget", MAX_BUDGET_BYTES, caller)?)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    Ok(Budget { baseline: budget.baseline.map(|baseline| folder.join(baseline)), ..budget })
}

/// That of the Python project in the working folder, if there is one.
pub fn project_budget(caller: &Caller) -> Result<Option<Budget>> {
    if !Path::new(PROJECT).is_file() {
        return Ok(None);
    }
    Budget::find(PROJECT, &read_text(PROJECT.as_ref(), "budget", MAX_BUDGET_BYTES, caller)?)
}
