//! The flags that say what `attach` traces, and what `inspect` looks at.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use crate::host::target::Target;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Processes {
    /// The process, with its descendants
    #[arg(long, short, group = "target", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// A whole container or service: its cgroup's folder, or its path as /proc/PID/cgroup shows it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

impl Processes {
    pub fn find(self, follows: bool) -> Result<Target> {
        match self.cgroup {
            Some(path) => Target::cgroup(&path, follows),
            None => Target::process(self.pid.expect("one of the two is required")),
        }
    }
}
