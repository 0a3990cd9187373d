//! The output flags, and writing a result to each file that they name.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::destination::Destination;
use super::formats::Format;
use super::{BadUsage, complain, print, say};
use crate::capture::{Caller, Observer, Options};
use crate::metric::Metric;
use crate::output::terminal::Terminal;
use crate::output::text::printable;
use crate::output::{massif, summary};
use crate::profile::{Findings, Profile, Stored, View, recording};

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(2);
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Args)]
#[command(next_help_heading = "Outputs")]
pub struct OutputFlags {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a recording, from which `tracer report` makes any other output
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Write a page with a timeline, a flame graph and tables, which works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write one metric's flame graph as a picture
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write one metric's stacks in the folded format of flame graph tools
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,
    /// Write the stacks of every metric for `go tool pprof`
    #[arg(long, value_name = "FILE")]
    pprof: Option<PathBuf>,
    /// Write one metric's timeline and stacks for massif's viewers
    #[arg(long, value_name = "FILE")]
    massif: Option<PathBuf>,
    /// Write the process table as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// The metric whose stacks are written, or shown first
    #[arg(long, value_name = "NAME", default_value = "peak_anon", value_parser = parse_stack_metric)]
    metric: Metric,
}

pub fn parse_stack_metric(text: &str) -> Result<Metric> {
    let metric: Metric = text.parse()?;
    let choices: Vec<_> = Metric::ALL.iter().filter(|metric| metric.has_stacks()).map(|metric| metric.name()).collect();
    ensure!(metric.has_stacks(), "{metric} has no stacks; choose one of {}", choices.join(", "));
    Ok(metric)
}

pub struct Outputs {
    metric: Metric,
    files: Vec<(Destination, Format)>,
    summary_to_stdout: bool,
    checkpoint_failed: bool,
    progress: Option<Progress>,
}

/// A line on stderr that is erased when this is dropped.
struct Progress;

impl Drop for Progress {
    fn drop(&mut self) {
        say(ERASE_LINE);
    }
}

impl OutputFlags {
    fn wanted(&self) -> impl Iterator<Item = (&PathBuf, Format)> {
        // The recording comes first, because the others can be made from it.
        let all = [
            (&self.record, Format::Record),
            (&self.json, Format::Json),
            (&self.html, Format::Html),
            (&self.svg, Format::Svg),
            (&self.folded, Format::Folded),
            (&self.pprof, Format::Pprof),
            (&self.massif, Format::Massif),
            (&self.csv, Format::Csv),
        ];
        all.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format)))
    }

    /// For a trace that is about to start.
    pub fn open(&self, caller: &Caller, options: &Options) -> Result<Outputs> {
        if let Some((_, format)) = self.wanted().find(|(_, format)| format.needs_stacks() && !options.stacks) {
            bail!(BadUsage(format!("{} needs stacks; leave out --no-stacks", format.flag())));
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
        let view = View { metric: self.metric, blame: stored.report().settings.blame };
        if let Some(obstacle) = self.wanted().find_map(|(_, format)| format.obstacle(stored.into(), view)) {
            bail!(BadUsage(obstacle));
        }
        self.open_files(caller)
    }

    fn open_files(&self, caller: &Caller) -> Result<Outputs> {
        if self.massif.is_some() && !massif::METRICS.contains(&self.metric) {
            let choices = massif::METRICS.map(Metric::name).join(", ");
            bail!(BadUsage(format!("--massif needs a --metric with a timeline; choose one of {choices}")));
        }
        let mut files: Vec<(Destination, Format)> = Vec::new();
        for (path, format) in self.wanted() {
            let file = Destination::open(path, caller)?;
            files.iter().try_for_each(|(earlier, _)| earlier.keep_apart(&file))?;
            files.push((file, format));
        }
        Ok(Outputs { metric: self.metric, files, summary_to_stdout: false, checkpoint_failed: false, progress: None })
    }
}

impl Observer for Outputs {
    fn attached(&mut self, pid: u32) {
        say(&format!("tracer: attached to {pid}\n"));
    }

    fn checkpoint_period(&self) -> Option<Duration> {
        let records = self.files.iter().any(|(file, format)| *format == Format::Record && file.is_replaceable());
        records.then_some(CHECKPOINT_PERIOD)
    }

    fn checkpoint(&mut self, mut profile: Profile) {
        profile.mark_unfinished();
        let recordings =
            self.files.iter_mut().filter(|(file, format)| *format == Format::Record && file.is_replaceable());
        for (file, _) in recordings {
            if let Err(error) = file.replace(|out| recording::write(&profile, out))
                && !std::mem::replace(&mut self.checkpoint_failed, true)
            {
                log::warn!("a checkpoint failed, and the trace goes on: {}", printable(&format!("{error:#}")));
            }
        }
    }

    fn naming(&mut self) {
        if Terminal::of(std::io::stderr()).interactive {
            // The command's last line may have no line end, and must not be erased with this one.
            say("\ntracer: naming stacks…");
            self.progress = Some(Progress);
        }
    }
}

impl Outputs {
    /// Refuses to write over an input.
    pub fn spare(&self, input: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(file, _)| file.spare(input))
    }

    /// Unless a file goes there.
    pub fn summary_to_stdout(self) -> Self {
        Self { summary_to_stdout: !self.files.iter().any(|(file, _)| file.is_stdout()), ..self }
    }

    /// Writes every file, and then the summary. One that fails does not cost the others.
    pub fn write<'a>(self, found: impl Into<Findings<'a>>) -> Result<()> {
        let found: Findings = found.into();
        let view = View { metric: self.metric, blame: found.report.settings.blame };
        drop(self.progress);
        let write = |(mut file, format): (Destination, Format)| match format {
            Format::Record if file.is_replaceable() => file.replace(|out| format.write(found, view, out)).err(),
            _ => file.write(|out| format.write(found, view, out)).err(),
        };
        let mut failures: Vec<_> = self.files.into_iter().filter_map(write).collect();
        if self.summary_to_stdout {
            failures.extend(print(&summary::render(found, Terminal::of(std::io::stdout()).columns)).err());
        } else {
            let terminal = Terminal::of(std::io::stderr());
            say(&terminal.show(&summary::render(found, terminal.columns)));
        }
        let last = failures.pop();
        failures.iter().for_each(complain);
        last.map_or(Ok(()), Err)
    }
}

/// Reads a JSON report or a recording with the caller's rights. A bad file is bad usage.
pub fn read_stored(path: &Path, caller: &Caller) -> Result<Stored> {
    caller.with_file_rights(|| Ok(Stored::read(path)))?.map_err(|error| BadUsage(format!("{error:#}")).into())
}
