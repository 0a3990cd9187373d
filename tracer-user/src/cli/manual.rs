//! `tracer completions`, `tracer man` and `tracer schema`, which are made from definitions in the code.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::console::print_verbatim;
use crate::output::json;
use crate::profile::Report;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(clap::Args)]
pub struct Pages {
    /// An existing folder for tracer.1, and a page for each command
    folder: PathBuf,
}

pub fn completions(Completions { shell }: Completions) -> Result<i32> {
    // The generator would offer hidden commands too.
    let whole = super::Arguments::command();
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered = clap::Command::new("tracer").version(env!("CARGO_PKG_VERSION"));
    offered = offered.args(whole.get_arguments()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "tracer", &mut script);
    print_verbatim(script).map(|()| 0)
}

pub fn schema() -> Result<i32> {
    let mut schema = Vec::new();
    json::write(&schemars::schema_for!(Report), &mut schema)?;
    print_verbatim(schema).map(|()| 0)
}

pub fn pages(Pages { folder }: Pages) -> Result<i32> {
    let written = clap_mangen::generate_to(super::Arguments::command(), &folder);
    written.with_context(|| format!("cannot write the pages to {}", folder.display())).map(|()| 0)
}
