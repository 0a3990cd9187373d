//! `tracer run`

use anyhow::Result;

use super::TRACER_FAILED;
use super::options::{Launching, Tracing};
use super::outputs::OutputFlags;
use crate::capture;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    launching: Launching,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let (command, options) = arguments.launching.prepare(&arguments.tracing)?;
    let mut outputs = arguments.outputs.open(&command.caller, &options)?;
    let profile = capture::run(&command, &options, &mut outputs)?;
    outputs.write(&profile)?;
    Ok(profile.report.exit.shell_status().unwrap_or(TRACER_FAILED))
}
