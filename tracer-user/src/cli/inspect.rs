//! `tracer inspect`

use std::path::PathBuf;

use anyhow::Result;

use super::bad_usage;
use super::target::Processes;
use crate::analysis::growth;
use crate::host::caller::Caller;
use crate::output::console::print;
use crate::output::destination::Destination;
use crate::output::{inspection, json};
use crate::profile::inspection::Inspection;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    processes: Processes,
    /// Show which types and sizes have grown since this earlier --json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write every process, type and size as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page, which works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Read at full speed even while every CPU is busy, which slows the other work
    #[arg(long)]
    hurry: bool,
    /// Under sudo, read and write those files as root instead of as the caller
    #[arg(long)]
    as_root: bool,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let caller = Caller::detect(arguments.as_root)?;
    let read = |path: &PathBuf| {
        Ok::<_, anyhow::Error>(caller.with_file_rights(|| Ok(Inspection::read(path)))?.map_err(bad_usage)?)
    };
    let baseline = arguments.baseline.as_ref().map(read).transpose()?;
    let target = arguments.processes.find(false, &caller)?;
    let [json, html] =
        Destination::open_pair([&arguments.json, &arguments.html], arguments.baseline.as_slice(), &caller)?;
    let mut found = crate::inspect::inspect(&target.pids(), arguments.hurry)?;
    baseline.iter().for_each(|baseline| growth::compare(baseline, &mut found));
    let shown =
        if json.iter().chain(&html).any(Destination::is_stdout) { Ok(()) } else { print(&inspection::render(&found)) };
    let json = json.map_or(Ok(()), |file| file.write(|out| json::write(&found, out)));
    let html = html.map_or(Ok(()), |file| file.write(|out| inspection::write_page(&found, out)));
    json.and(html).and(shown).map(|()| 0)
}
