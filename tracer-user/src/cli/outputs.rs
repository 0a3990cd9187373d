//! The output flags, and writing a profile to each file that they name.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::destination::Destination;
use super::{BadUsage, complain, say};
use crate::capture::{Caller, Observer, Options};
use crate::metric::Metric;
use crate::output::{folded, json, summary};
use crate::profile::{Findings, Stored, View};

#[derive(Args)]
#[command(next_help_heading = "Outputs")]
pub struct OutputFlags {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write one metric's stacks in the folded format of flame graph tools
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// The metric whose stacks are written
    #[arg(long, value_name = "NAME", default_value = "peak_anon", value_parser = parse_stack_metric)]
    metric: Metric,
}

fn parse_stack_metric(text: &str) -> Result<Metric> {
    let metric: Metric = text.parse()?;
    let choices: Vec<_> = Metric::ALL.iter().filter(|metric| metric.has_stacks()).map(|metric| metric.name()).collect();
    ensure!(metric.has_stacks(), "{metric} has no stacks; choose one of {}", choices.join(", "));
    Ok(metric)
}

type Format = fn(Findings, View, &mut dyn Write) -> io::Result<()>;

pub struct Outputs {
    metric: Metric,
    files: Vec<(Destination, Format)>,
}

impl OutputFlags {
    /// For a trace that is about to start.
    pub fn open(&self, caller: &Caller, options: &Options) -> Result<Outputs> {
        if self.folded.is_some() && !options.stacks {
            bail!(BadUsage("--folded needs stacks; leave out --no-stacks".to_owned()));
        }
        if self.metric.is_heap() && !options.heap {
            bail!(BadUsage(format!(
                "{} needs heap probes; leave out --no-heap, or choose another --metric",
                self.metric
            )));
        }
        self.open_files(caller)
    }

    /// For a result that was read from a file.
    pub fn open_for(&self, caller: &Caller, stored: &Stored) -> Result<Outputs> {
        if self.folded.is_some() && stored.profile().is_none() {
            bail!(BadUsage("--folded needs a recording, which --record makes".to_owned()));
        }
        self.open_files(caller)
    }

    fn open_files(&self, caller: &Caller) -> Result<Outputs> {
        let formats: [(_, Format); _] = [
            (&self.json, |found, _, out| json::write(found.report, out)),
            (&self.folded, |found, view, out| found.profile.map_or(Ok(()), |all| folded::write(all, view, out))),
        ];
        let mut files: Vec<(Destination, Format)> = Vec::new();
        for (path, format) in formats.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format))) {
            let file = Destination::open(path, caller)?;
            if files.iter().any(|(earlier, _)| earlier.is_same_file(&file)) {
                bail!(BadUsage(format!("two outputs would go to {}; give each its own file", path.display())));
            }
            files.push((file, format));
        }
        Ok(Outputs { metric: self.metric, files })
    }
}

impl Observer for Outputs {
    fn attached(&mut self, pid: u32) {
        say(&format!("tracer: attached to {pid}\n"));
    }
}

impl Outputs {
    /// Writes every file, and then the summary. One that fails does not cost the others.
    pub fn write<'a>(self, findings: impl Into<Findings<'a>>) -> Result<()> {
        let profile: Findings = findings.into();
        let view = View { metric: self.metric, blame: profile.report.settings.blame };
        let write = |(file, format): (Destination, Format)| file.write(|out| format(profile, view, out)).err();
        let mut failures: Vec<_> = self.files.into_iter().filter_map(write).collect();
        say(&summary::render(profile.report));
        let last = failures.pop();
        failures.iter().for_each(complain);
        last.map_or(Ok(()), Err)
    }
}

/// Reads a JSON report or a recording with the caller's rights. A bad file is bad usage.
pub fn read_stored(path: &Path, caller: &Caller) -> Result<Stored> {
    caller.with_file_rights(|| Ok(Stored::read(path)))?.map_err(|error| BadUsage(format!("{error:#}")).into())
}
