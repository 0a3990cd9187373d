//! The flags that say what `attach` traces, and what `inspect` looks at.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use crate::host::caller::Caller;
use crate::host::cgroup::members::Members;
use crate::host::cgroup::{container, unit};
use crate::host::rights;
use crate::host::target::Target;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Processes {
    /// The process, with its descendants
    #[arg(long, short, group = "target", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// A whole container: its name in Docker or Podman, or its id in any engine
    #[arg(long, group = "target", value_name = "NAME")]
    container: Option<String>,
    /// A whole systemd service, or another unit
    #[arg(long, group = "target", value_name = "NAME")]
    unit: Option<String>,
    /// Any cgroup: its folder, or its path as /proc/PID/cgroup shows it
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

impl Processes {
    pub fn find(self, follows: bool, caller: &Caller) -> Result<Target> {
        rights::need_own_proc()?;
        match self {
            Self { container: Some(name), .. } => container::members(&name, follows, caller).map(Target::Cgroup),
            Self { unit: Some(name), .. } => unit::members(&name, follows, caller).map(Target::Cgroup),
            Self { cgroup: Some(path), .. } => Members::open(&path, None, follows).map(Target::Cgroup),
            Self { pid, .. } => Target::process(pid.expect("one of them is required")),
        }
    }
}
