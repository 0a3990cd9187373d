//! `tracer run`

use anyhow::Result;

use super::TRACER_FAILED;
use super::options::{Launching, Tracing};
use super::output_flags::OutputFlags;
use super::overhead::OverheadFlags;
use super::saving::SavingFlags;
use crate::profile::Mode;
use crate::session::{self, Observer};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    overhead: OverheadFlags,
    #[command(flatten)]
    launching: Launching,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    saving: SavingFlags,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let (command, options) = arguments.launching.prepare(&arguments.tracing)?;
    let needs_heap =
        arguments.outputs.needs_heap() || arguments.saving.is_given() || arguments.tracing.asks_for_holders();
    let options = arguments.overhead.apply(needs_heap, options);
    let mut outputs = arguments.outputs.open(&command.caller, &options)?;
    outputs.spare_command(&command)?;
    let mut saver = arguments.saving.open(&command.caller, Mode::Run)?;
    let mut observers: Vec<&mut dyn Observer> = vec![&mut outputs, &mut saver];
    let profile = session::run(&command, &options, &mut observers)?;
    let written = outputs.write_files(&profile);
    saver.finish();
    written.summarize()?;
    Ok(profile.report.exit.shell_status().unwrap_or(TRACER_FAILED))
}
