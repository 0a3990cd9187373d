//! The flags that say what `attach` traces, and at what cost.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::options::Tracing;
use crate::capture::Options;
use crate::host::target::Target;
use crate::metric::parse_percentage;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Attaching {
    /// The process to trace, with its descendants
    #[arg(long, short, group = "target", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// Trace a whole container or service: its cgroup's folder, or its path as /proc/PID/cgroup shows it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Remove the heap probes once they take more than this share of the target's time; 100% keeps them
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = parse_overhead)]
    max_overhead: f64,
}

fn parse_overhead(text: &str) -> Result<f64> {
    let share = parse_percentage(text)? as f64 / 1e6;
    ensure!(share > 0.0, "any probe costs more than that; use --no-heap");
    ensure!(share <= 1.0, "it is a share of the target's time, so 100% is the most");
    Ok(share)
}

impl Attaching {
    pub fn prepare(self, tracing: &Tracing) -> Result<(Target, Options)> {
        let target = match self.cgroup {
            Some(path) => Target::cgroup(&path)?,
            None => Target::process(self.pid.expect("one of the two is required"))?,
        };
        Ok((
            target,
            Options { max_overhead: Some(self.max_overhead).filter(|&share| share < 1.0), ..tracing.options() },
        ))
    }
}
