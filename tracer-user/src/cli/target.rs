//! The flags that say what `attach` traces.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use crate::host::target::Target;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Attaching {
    /// The process to trace, with its descendants
    #[arg(long, short, group = "target", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// Trace a whole container or service: its cgroup's folder, or its path as /proc/PID/cgroup shows it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// With --cgroup: wait while it is empty or gone, and trace each new start
    #[arg(long, conflicts_with = "pid")]
    follow: bool,
}

impl Attaching {
    pub fn find(self) -> Result<Target> {
        match self.cgroup {
            Some(path) => Target::cgroup(&path, self.follow),
            None => Target::process(self.pid.expect("one of the two is required")),
        }
    }
}
