//! The rows of the comparison.

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Lab;

/// The distribution's own: what `PATH` finds may be a wrapper script, which some peers would trace in its place.
pub const PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// `true`: the fixed cost, which is always measured
    True,
    Objects,
    Index,
    Templates,
    StormHeap,
    StormFaults,
    Threads,
    Make,
    Processes,
    Syscalls,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Self::True => "`true`",
            Self::Objects => "objects.py",
            Self::Index => "index.sql",
            Self::Templates => "templates.cpp",
            Self::StormHeap => "storm heap",
            Self::StormFaults => "storm faults",
            Self::Threads => "two threads",
            Self::Make => "`make -j2`",
            Self::Processes => "500 processes",
            Self::Syscalls => "100,000 system calls",
        }
    }

    /// Words without quotes, because bpftrace splits its command at each space.
    pub fn line(self) -> String {
        match self {
            Self::True => "/bin/true",
            Self::Objects => return format!("{PYTHON} objects.py"),
            Self::Index => "sqlite3 -init index.sql :memory: .quit",
            // The compiler without its driver, so that peers which follow one process see the work.
            Self::Templates => "./cc1plus -quiet -O1 -fpreprocessed templates.ii -o /dev/null",
            Self::StormHeap => "./storm heap",
            Self::StormFaults => "./storm faults",
            Self::Threads => "./threads 2",
            Self::Make => "make -s -B -j2",
            Self::Processes => "sh processes.sh 500",
            Self::Syscalls => "dd if=/dev/zero of=/dev/null bs=1 count=50000",
        }
        .to_owned()
    }

    pub fn prepare(self, lab: &Lab) -> Result<()> {
        if self == Self::Templates {
            lab.output("ln -sf $(g++ -print-prog-name=cc1plus) . && g++ -O1 -E templates.cpp -o templates.ii")?;
        }
        Ok(())
    }

    pub fn has_children(self) -> bool {
        matches!(self, Self::Make | Self::Processes)
    }
}
