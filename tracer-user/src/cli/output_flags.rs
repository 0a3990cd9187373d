//! The output flags, and opening the files that they name.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::capture::Options;
use crate::host::caller::Caller;
use crate::live::outputs::{Choices, Outputs};
use crate::metric::Metric;
use crate::output::console::BadUsage;
use crate::output::destination::Destination;
use crate::output::format::Format;
use crate::output::massif;
use crate::profile::{Report, Stored, View};

#[derive(Args)]
#[command(next_help_heading = "Outputs")]
pub struct OutputFlags {
    /// Write the report as JSON; for any output, a FILE of - is stdout
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a recording, from which `tracer report` makes any other output
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Write a page with a timeline, a flame graph and tables, which works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Put the source files of your own code into that page, for all who get it to read
    #[arg(long, requires = "html")]
    embed_source: bool,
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
    /// The metric whose stacks are written, and shown in the summary and on the page [default: peak_footprint for those two, and peak_anon elsewhere; their end_ forms for a report that was saved during a trace]
    #[arg(long, value_name = "NAME", value_parser = parse_stack_metric)]
    metric: Option<Metric>,
    /// Print every total and table in the summary, however long it gets
    #[arg(long)]
    details: bool,
}

pub fn parse_stack_metric(text: &str) -> Result<Metric> {
    let metric: Metric = text.parse()?;
    ensure!(metric.has_stacks(), "{metric} has no stacks; choose one of {}", Metric::names_with_stacks());
    Ok(metric)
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

    /// Programs that read an output may count on its heap figures.
    pub fn needs_heap(&self) -> bool {
        self.wanted().any(|(_, format)| format != Format::Html) || self.metric.is_some_and(Metric::is_heap)
    }

    /// For a trace that is about to start.
    pub fn open(&self, caller: &Caller, options: &Options) -> Result<Outputs> {
        if let Some((_, format)) = self.wanted().find(|(_, format)| format.needs_stacks() && !options.stacks) {
            bail!(BadUsage(format!("{} needs stacks; leave out --no-stacks", format.flag())));
        }
        let metric = self.metric.unwrap_or(Metric::PeakAnon);
        if metric.is_heap() && !options.heap {
            bail!(BadUsage(format!("{metric} needs heap probes; leave out --no-heap, or choose another --metric")));
        }
        self.open_files(caller, metric)
    }

    /// For a result that was read from a file.
    pub fn open_for(&self, caller: &Caller, stored: &Stored) -> Result<Outputs> {
        let needs_peak = self.massif.is_some() && stored.report().trigger.is_some();
        let usual = if needs_peak { Metric::PeakAnon } else { stored.report().main_metric() };
        let view = View { metric: self.metric.unwrap_or(usual), blame: stored.report().settings.blame };
        if let Some(obstacle) = self.wanted().find_map(|(_, format)| format.obstacle(stored.into(), view)) {
            bail!(BadUsage(obstacle));
        }
        let fix = "--embed-source needs a recording, and this is a JSON report; trace with --record";
        ensure!(!self.embed_source || stored.profile().is_some(), BadUsage(fix.to_owned()));
        // The summary shows a chosen metric's sites, as the page does.
        if let Some(metric) = self.metric.filter(|_| self.wanted().next().is_none()) {
            let (report, reason) = (stored.report(), &stored.report().metrics[&metric].reason);
            let why = match report.value(metric) {
                None => reason.as_deref().unwrap_or_default(),
                Some(_) if report.settings.stacks => Report::NO_FOOTPRINT_STACKS,
                Some(_) => "--no-stacks",
            };
            let advice =
                format!("this file has no sites for {metric} ({why}); choose another --metric, or trace again");
            ensure!(report.top_sites.contains_key(&metric), BadUsage(advice));
        }
        self.open_files(caller, view.metric)
    }

    fn open_files(&self, caller: &Caller, metric: Metric) -> Result<Outputs> {
        if self.massif.is_some() && !massif::METRICS.contains(&metric) {
            let choices = massif::METRICS.map(Metric::name).join(", ");
            bail!(BadUsage(format!("--massif needs a --metric with a timeline; choose one of {choices}")));
        }
        let mut files: Vec<(Destination, Format)> = Vec::new();
        for (path, format) in self.wanted() {
            let file = Destination::open(path, caller)?;
            files.iter().try_for_each(|(earlier, _)| earlier.keep_apart(&file))?;
            files.push((file, format));
        }
        let embeds_as = self.embed_source.then(|| caller.clone());
        Ok(Outputs::new(Choices { exported: metric, shown: self.metric, details: self.details, embeds_as }, files))
    }
}
