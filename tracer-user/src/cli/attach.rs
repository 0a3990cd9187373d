//! `tracer attach`

use std::time::Duration;

use anyhow::Result;

use super::options::Tracing;
use super::outputs::OutputFlags;
use crate::capture;
use crate::metric::Unit;

#[derive(clap::Args)]
pub struct Arguments {
    /// The process to trace
    #[arg(long, short, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Stop after this long, such as 30s or 5m [default: when the process ends, or at Ctrl-C]
    #[arg(long, value_parser = |text: &str| Unit::Nanoseconds.parse(text).map(Duration::from_nanos))]
    duration: Option<Duration>,
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn execute(Arguments { pid, duration, tracing, outputs }: Arguments) -> Result<i32> {
    let options = tracing.options();
    let mut outputs = outputs.open(&tracing.caller()?, &options)?;
    let profile = capture::attach(pid, duration, &options, &mut outputs)?;
    outputs.write(&profile)?;
    Ok(0)
}
