//! The rows of the comparison.

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Lab;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// `true`: the fixed cost, which is always measured
    True,
    Objects,
    Pandas,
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
            Self::Pandas => "pandas",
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
            Self::Objects => "python/bin/python objects.py",
            Self::Pandas => "python/bin/python frames.py",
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
        const PREPROCESS: &str = "ln -sf $(g++ -print-prog-name=cc1plus) . && g++ -O1 -E templates.cpp -o templates.ii";
        match self {
            Self::Objects | Self::Pandas => lab.install_in_python("pandas"),
            Self::Templates => lab.output(PREPROCESS).map(drop),
            _ => Ok(()),
        }
    }

    pub fn is_python(self) -> bool {
        matches!(self, Self::Objects | Self::Pandas)
    }

    pub fn has_children(self) -> bool {
        matches!(self, Self::Make | Self::Processes)
    }
}
