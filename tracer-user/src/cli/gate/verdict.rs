//! Where the verdict goes.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::analysis::gate::Verdict;
use crate::launch::Command;
use crate::output::console::say;
use crate::output::destination::Destination;
use crate::output::gate::{annotations, benchmark, junit, markdown, terminal};
use crate::output::json;
use crate::output::text::command_line;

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
    pub fn open(self, command: &Command) -> Result<VerdictFiles> {
        let formats: [(_, Format); _] = [
            (self.verdict, |verdict, _, out| json::write(verdict, out)),
            (self.junit, junit::write),
            (self.markdown, markdown::write),
            (self.bencher, benchmark::write_bencher),
            (self.github_benchmark, benchmark::write_github),
        ];
        let asked = formats.into_iter().filter_map(|(path, format)| Some((path?, format)));
        let files = asked.map(|(path, format)| {
            let file = Destination::open(&path, &command.caller)?;
            file.spare_command(command)?;
            Ok((file, format))
        });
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
