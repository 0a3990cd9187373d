//! The flags that set limits, and reading the files that they name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::analysis::Pattern;
use crate::analysis::gate::{Baseline, Budget, Comparison, Limit, Suppression, Tolerance};
use crate::cli::read_stored;
use crate::host::caller::Caller;
use crate::metric::{Metric, size};
use crate::profile::Stored;

const MAX_BUDGET_BYTES: u64 = 256 << 10;
const DEFAULT_TOLERANCE: &str = "5%";

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (each can be repeated, except the baseline)")]
pub struct LimitFlags {
    /// A limit for the whole job, such as peak_footprint=512MiB
    #[arg(long, value_name = "METRIC=VALUE")]
    max: Vec<Limit>,
    /// A limit for each run of a program, such as cc1plus=1GiB [default metric: peak_footprint]
    #[arg(long, value_name = "NAME[:METRIC]=VALUE", value_parser = Limit::of_program)]
    max_program: Vec<Limit>,
    /// A limit for a function and what it calls, such as load_index=200MiB [default metric: peak_anon]
    #[arg(long, value_name = "NAME[:METRIC]=VALUE", value_parser = Limit::of_function)]
    max_function: Vec<Limit>,
    /// Leave what this function allocated out of limits on heap_unfreed
    #[arg(long, value_name = "FUNCTION")]
    suppress: Vec<Pattern>,
    /// Read limits and suppressions from a TOML file
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,
    /// Fail if memory has grown since this JSON report or recording
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write this run to the baseline's file instead, if it passes the other limits
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    /// The growth that passes: a share, an amount or their sum, such as 2%+1MiB [default: 5%]
    #[arg(long, requires = "baseline")]
    tolerance: Vec<String>,
    /// A metric to compare with the baseline [default: peak_footprint]
    #[arg(long, value_name = "METRIC[=TOLERANCE]", requires = "baseline")]
    compare: Vec<String>,
}

pub struct Limits {
    pub budget: Budget,
    pub baseline_path: Option<PathBuf>,
    /// It may be missing only when it is to be written.
    pub baseline: Option<Stored>,
    pub updates_baseline: bool,
    pub comparisons: Vec<Comparison>,
}

impl Limits {
    /// Those compared with the baseline come first.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> {
        self.comparisons.iter().map(|it| it.metric).chain(self.budget.limits.iter().map(|limit| limit.metric))
    }
}

impl LimitFlags {
    pub fn read(self, caller: &Caller) -> Result<Limits> {
        let comparisons = if self.baseline.is_some() { self.comparisons()? } else { Vec::new() };
        let baseline = self.baseline.as_ref().map(|path| self.read_baseline(path, &comparisons, caller)).transpose()?;
        let mut budget = Budget {
            limits: [self.max, self.max_program, self.max_function].concat(),
            suppressions: self.suppress.into_iter().map(Suppression::Function).collect(),
        };
        for path in &self.budget {
            let Budget { limits, suppressions } = read_budget(path, caller)?;
            budget.limits.extend(limits);
            budget.suppressions.extend(suppressions);
        }
        ensure!(
            !budget.limits.is_empty() || !comparisons.is_empty(),
            "the gate has no limit; give --max peak_footprint=512MiB, --budget FILE or --baseline FILE"
        );
        let (baseline_path, updates_baseline) = (self.baseline, self.update_baseline);
        Ok(Limits { budget, baseline_path, baseline: baseline.flatten(), updates_baseline, comparisons })
    }

    fn comparisons(&self) -> Result<Vec<Comparison>> {
        let shared = if self.tolerance.is_empty() { DEFAULT_TOLERANCE.to_owned() } else { self.tolerance.join("+") };
        let parse = |text: &str| {
            let (metric, tolerance) = text.split_once('=').unwrap_or((text, &shared));
            let metric = metric.parse()?;
            Ok(Comparison { metric, tolerance: Tolerance::parse(tolerance, metric)? })
        };
        let default = self.compare.is_empty().then_some(Metric::PeakFootprint.name());
        self.compare.iter().map(String::as_str).chain(default).map(parse).collect()
    }

    fn read_baseline(&self, path: &Path, comparisons: &[Comparison], caller: &Caller) -> Result<Option<Stored>> {
        let (name, length) = (path.display(), caller.with_file_rights(|| path.metadata()).map(|found| found.len()));
        let is_missing = length.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        if self.update_baseline {
            // A file that is no baseline is somebody's work, so it is not replaced.
            let read = || read_stored(path, caller).map_err(|error| anyhow!("{error:#}\nTo replace it, delete it."));
            return length.is_ok_and(|bytes| bytes > 0).then(read).transpose();
        }
        ensure!(!is_missing, "there is no baseline {name}; add --update-baseline to write it");
        let stored = read_stored(path, caller)?;
        let usable = Baseline { run: (&stored).into(), comparisons }.check();
        usable
            .map_err(|cause| anyhow!("{name} cannot be a baseline: {cause}; write it again with --update-baseline"))?;
        Ok(Some(stored))
    }
}

fn read_budget(path: &Path, caller: &Caller) -> Result<Budget> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read = caller.with_file_rights(|| File::open(path)?.take(MAX_BUDGET_BYTES + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read the budget {name}"))? as u64;
    ensure!(length <= MAX_BUDGET_BYTES, "{name} is over {}, the most that a budget may be", size(MAX_BUDGET_BYTES));
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("{name} is not UTF-8 text; save it as UTF-8"))?;
    Budget::parse(&name, &text)
}
