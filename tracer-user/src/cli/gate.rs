//! `tracer gate`

use anyhow::Result;

use super::options::{Launching, Tracing};
use super::outputs::OutputFlags;
use super::{complain, say};
use crate::capture::{self, LaunchError};
use crate::compare::gate::{Limit, Verdict};
use crate::output::gate::verdict;

const COMMAND_FAILED: i32 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// A limit, such as peak_footprint=512MiB; repeat it for more
    #[arg(long, value_name = "METRIC=VALUE", required = true)]
    max: Vec<Limit>,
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
    let profile = match capture::run(&command, &options, &mut outputs) {
        Err(error) if error.is::<LaunchError>() => {
            complain(&error);
            return Ok(COMMAND_FAILED);
        }
        profile => profile?,
    };
    let written = outputs.write(&profile);
    let verdict = Verdict::of(&profile.report, &arguments.max);
    say(&format!("\n{}", verdict::render(&verdict)));
    match (verdict.status(), written) {
        (0, Err(error)) => Err(error),
        (status, written) => {
            written.err().iter().for_each(complain);
            Ok(status)
        }
    }
}
