//! `tracer diff`

use std::path::PathBuf;

use anyhow::Result;

use super::names::DebugDirFlag;
use super::output_flags::parse_stack_metric;
use super::own::OwnFlag;
use super::{moment, read_stored};
use crate::analysis::diff::Diff;
use crate::host::caller::Caller;
use crate::metric::Metric;
use crate::output::console::print;
use crate::output::destination::Destination;
use crate::output::{diff, page};
use crate::profile::Blame;

#[derive(clap::Args)]
pub struct Arguments {
    /// The earlier recording or JSON report; FILE@10s is a moment of a recording, and FILE@NAME the peak of a phase
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// The metric whose sites are compared [default: peak_footprint, and peak_anon for the `sites` of --json]
    #[arg(long, value_name = "NAME", value_parser = parse_stack_metric)]
    metric: Option<Metric>,
    #[command(flatten)]
    own: OwnFlag,
    #[command(flatten)]
    names: DebugDirFlag,
    /// Whose stack resident memory is compared under [default: as the later run was recorded]
    #[arg(long, value_enum, ignore_case = true)]
    blame: Option<Blame>,
    /// Write the changes as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a page, with a differential flame graph if both files are recordings
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Put the later run's own source files into that page, for all who get it to read
    #[arg(long, requires = "html")]
    embed_source: bool,
    /// Under sudo, stay root instead of acting as the caller
    #[arg(long)]
    as_root: bool,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let caller = Caller::detect(arguments.as_root)?;
    let ((before_path, before_moment), (after_path, after_moment)) =
        (moment::split(&arguments.before)?, moment::split(&arguments.after)?);
    let (mut before, mut after) = (read_stored(&before_path, &caller)?, read_stored(&after_path, &caller)?);
    arguments.names.apply([&mut before, &mut after], &caller)?;
    for (stored, choice, path) in [(&mut before, before_moment, &before_path), (&mut after, after_moment, &after_path)]
    {
        moment::apply(choice.as_ref(), stored, path)?;
        arguments.own.apply(stored)?;
    }
    let [json, html] = Destination::open_pair([&arguments.json, &arguments.html], &[before_path, after_path], &caller)?;
    let blame = arguments.blame.unwrap_or(after.report().settings.blame);
    let changes = Diff::of((&before).into(), (&after).into(), arguments.metric, blame);
    let shown =
        if json.iter().chain(&html).any(Destination::is_stdout) { Ok(()) } else { print(&diff::render(&changes)) };
    let json = json.map_or(Ok(()), |file| file.write(|out| diff::write_json(&changes, out)));
    let sources = page::Sources::read_as(Some(&caller).filter(|_| arguments.embed_source));
    let html = html.map_or(Ok(()), |file| file.write(|out| page::write_diff(&changes, sources, out)));
    json.and(html).and(shown).map(|()| 0)
}
