//! Where the verdict and a new baseline go.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::given::Given;
use super::limits::Limits;
use crate::capture::Caller;
use crate::cli::destination::Destination;
use crate::cli::{BadUsage, say};
use crate::compare::gate::Verdict;
use crate::output::gate::{annotations, benchmark, junit, markdown, terminal};
use crate::output::json;
use crate::output::text::{command_line, printable};
use crate::profile::{Findings, Stored, recording};

#[derive(clap::Args)]
#[command(next_help_heading = "Verdict")]
pub struct VerdictFlags {
    /// Write the verdict as JSON
    #[arg(long, value_name = "FILE")]
    verdict: Option<PathBuf>,
    /// Write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the verdict as Markdown, for a pull request or a step summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the figures as JSON for Bencher
    #[arg(long, value_name = "FILE")]
    bencher: Option<PathBuf>,
    /// Write the figures as JSON for github-action-benchmark
    #[arg(long, value_name = "FILE")]
    github_benchmark: Option<PathBuf>,
    /// What these files call the job [default: its command line]
    #[arg(long)]
    name: Option<String>,
}

type Format = fn(&Verdict, &str, &mut dyn Write) -> io::Result<()>;

pub struct VerdictFiles {
    name: Option<String>,
    files: Vec<(Destination, Format)>,
}

impl VerdictFlags {
    pub fn open(self, caller: &Caller) -> Result<VerdictFiles> {
        let formats: [(_, Format); _] = [
            (self.verdict, |verdict, _, out| writeln!(out, "{}", serde_json::to_string_pretty(verdict)?)),
            (self.junit, junit::write),
            (self.markdown, markdown::write),
            (self.bencher, benchmark::write_bencher),
            (self.github_benchmark, benchmark::write_github),
        ];
        let asked = formats.into_iter().filter_map(|(path, format)| Some((path?, format)));
        let files = asked.map(|(path, format)| Ok((Destination::open(&path, caller)?, format)));
        Ok(VerdictFiles { name: self.name, files: files.collect::<Result<_>>()? })
    }
}

impl VerdictFiles {
    /// Shows the verdict, and writes every file. One that fails does not cost the others.
    pub fn write(self, verdict: &Verdict) -> Vec<Result<()>> {
        if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
            say(&annotations::render(verdict));
        }
        say(&terminal::render(verdict));
        let name = self.name.unwrap_or_else(|| command_line(&verdict.command));
        self.files.into_iter().map(|(file, format)| file.write(|out| format(verdict, &name, out))).collect()
    }
}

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

/// No output may replace an input or another output. They must all be open already, so that they exist.
pub fn check_distinct(given: &Given) -> Result<()> {
    let (inputs, baseline) = (["from", "budget"], ["baseline"]);
    let outputs = ["verdict", "junit", "markdown", "bencher", "github_benchmark"].into_iter().chain(given.outputs());
    let mut seen = BTreeMap::new();
    for flag in inputs.into_iter().chain(baseline).chain(outputs) {
        let is_written = !inputs.contains(&flag) && (flag != "baseline" || given.has("update_baseline"));
        for path in given.values(flag).map(Path::new).filter(|path| !path.starts_with("/dev")) {
            let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else { continue };
            if let Some(other) = seen.insert((found.dev(), found.ino()), flag).filter(|_| is_written) {
                let [other, flag] = [other, flag].map(|flag| flag.replace('_', "-"));
                bail!("--{other} and --{flag} both name {}; give each its own file", path.display());
            }
        }
    }
    Ok(())
}
