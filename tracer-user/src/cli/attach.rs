//! `tracer attach`

use std::time::Duration;

use anyhow::Result;

use super::options::Tracing;
use super::outputs::OutputFlags;
use super::target::Attaching;
use crate::capture;
use crate::metric::Unit;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    attaching: Attaching,
    /// Stop after this long, such as 30s or 5m [default: when the process ends, or at Ctrl-C]
    #[arg(long, value_parser = |text: &str| Unit::Nanoseconds.parse(text).map(Duration::from_nanos))]
    duration: Option<Duration>,
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn execute(Arguments { attaching, duration, tracing, outputs }: Arguments) -> Result<i32> {
    let (target, options) = attaching.prepare(&tracing)?;
    let mut outputs = outputs.open(&tracing.caller()?, &options)?;
    let profile = capture::attach(&target, duration, &options, &mut outputs)?;
    outputs.write(&profile)?;
    Ok(0)
}
