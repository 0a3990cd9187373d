//! The open output files: checkpoints during the trace, and the result at its end.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};

use crate::host::caller::Caller;
use crate::host::target::Target;
use crate::launch::Command;
use crate::metric::Metric;
use crate::output::console::{complain, print, say};
use crate::output::destination::Destination;
use crate::output::format::Format;
use crate::output::page::Sources;
use crate::output::summary;
use crate::output::terminal::Terminal;
use crate::output::text::printable;
use crate::profile::{Detail, Findings, Profile, View, recording};
use crate::session::Observer;

const CHECKPOINT_PERIOD: Duration = Duration::from_secs(2);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Choices {
    /// The metric whose stacks are written for programs.
    pub exported: Metric,
    /// The one that the page and the summary show, if the user has picked one.
    pub shown: Option<Metric>,
    pub details: bool,
    /// With whose rights the page's source files are read, if it is to have any.
    pub embeds_as: Option<Caller>,
}

pub struct Outputs {
    choices: Choices,
    files: Vec<(Destination, Format)>,
    summary_to_stdout: bool,
    last_checkpoint: Instant,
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

/// A result whose files are written, and whose summary is still to come.
#[must_use]
pub struct Written<'a> {
    found: Findings<'a>,
    summary_to_stdout: bool,
    wishes: summary::Wishes,
    failures: Vec<Error>,
}

impl Observer for Outputs {
    fn attached(&mut self, target: &Target) {
        say(&format!("tracer: attached to {}\n", printable(&target.to_string())));
    }

    fn wants(&mut self, detail: Detail) -> bool {
        detail == Detail::Whole && self.last_checkpoint.elapsed() >= CHECKPOINT_PERIOD && self.recording().is_some()
    }

    fn checkpoint(&mut self, detail: Detail, profile: &Arc<Profile>) {
        if !self.wants(detail) {
            return;
        }
        self.last_checkpoint = Instant::now();
        let mut profile = Profile::clone(profile);
        profile.mark_unfinished();
        if let Some(Err(error)) = self.recording().map(|file| file.replace(|out| recording::write(&profile, out)))
            && !std::mem::replace(&mut self.checkpoint_failed, true)
        {
            log::warn!("a checkpoint failed, and the trace goes on: {}", printable(&format!("{error:#}")));
        }
    }

    fn naming(&mut self) {
        if Terminal::of(std::io::stderr()).interactive {
            // The command's last line may have no line end, and must not be erased with this one. A message that
            // comes meanwhile takes its place.
            say("\ntracer: naming stacks…\r");
            self.progress = Some(Progress);
        }
    }
}

impl Outputs {
    pub fn new(choices: Choices, files: Vec<(Destination, Format)>) -> Self {
        let last_checkpoint = Instant::now();
        Self { choices, files, summary_to_stdout: false, last_checkpoint, checkpoint_failed: false, progress: None }
    }

    /// If it can take checkpoints.
    fn recording(&mut self) -> Option<&mut Destination> {
        let mut files = self.files.iter_mut();
        files.find_map(|(file, format)| (*format == Format::Record && file.is_replaceable()).then_some(file))
    }

    /// Erases the line about naming, before another run writes to the terminal.
    pub fn clear_progress(&mut self) {
        self.progress = None;
    }

    /// Refuses to write over an input.
    pub fn spare(&self, input: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(file, _)| file.spare(input))
    }

    /// Refuses to write over a file of the command's.
    pub fn spare_command(&self, command: &Command) -> Result<()> {
        self.files.iter().try_for_each(|(file, _)| file.spare_command(command))
    }

    /// Unless a file goes there.
    pub fn summary_to_stdout(self) -> Self {
        Self { summary_to_stdout: !self.files.iter().any(|(file, _)| file.is_stdout()), ..self }
    }

    /// Writes every file, and then the summary.
    pub fn write<'a>(self, found: impl Into<Findings<'a>>) -> Result<()> {
        self.write_files(found).summarize()
    }

    /// One that fails does not cost the others.
    pub fn write_files<'a>(self, found: impl Into<Findings<'a>>) -> Written<'a> {
        let found: Findings = found.into();
        let Choices { exported, shown, details, embeds_as } = self.choices;
        drop(self.progress);
        let write = |(mut file, format): (Destination, Format)| {
            let metric = if format == Format::Html { shown.unwrap_or(found.report.shown_metric()) } else { exported };
            let view = View { metric, blame: found.report.settings.blame };
            let sources = Sources::read_as(embeds_as.as_ref());
            match format {
                Format::Record if file.is_replaceable() => {
                    file.replace(|out| format.write(found, view, sources, out)).err()
                }
                _ => file.write(|out| format.write(found, view, sources, out)).err(),
            }
        };
        let failures = self.files.into_iter().filter_map(write).collect();
        Written {
            found,
            summary_to_stdout: self.summary_to_stdout,
            wishes: summary::Wishes { details, metric: shown },
            failures,
        }
    }
}

impl Written<'_> {
    /// Prints the summary, and then what could not be written.
    pub fn summarize(self) -> Result<()> {
        let Self { found, summary_to_stdout, wishes, mut failures } = self;
        if summary_to_stdout {
            failures.extend(print(&summary::render(found, Terminal::of(std::io::stdout()).columns, wishes)).err());
        } else {
            let terminal = Terminal::of(std::io::stderr());
            say(&terminal.show(&summary::render(found, terminal.columns, wishes)));
        }
        let last = failures.pop();
        failures.iter().for_each(complain);
        last.map_or(Ok(()), Err)
    }
}
