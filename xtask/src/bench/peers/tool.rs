//! The columns of the comparison: how each tool is installed, records a workload and reports on it.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::workload::{PYTHON, Workload};
use crate::bench::memory::Watched;
use crate::bench::{Lab, Plan};
use crate::shell;

/// Before 0.20 its uprobes ignore the pid and trap in every process.
const OLDEST_BPFTRACE: (u32, u32) = (0, 20);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    Native,
    /// tracer, with no flag
    Default,
    NoHeap,
    Ptrace,
    /// tracer's probes, with empty programs
    Floor,
    Heaptrack,
    Memray,
    Massif,
    Bpftrace,
    Seccomp,
    Strace,
}

impl Tool {
    pub fn title(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Default => "tracer",
            Self::NoHeap => "`--no-heap`",
            Self::Ptrace => "ptrace",
            Self::Floor => "floor",
            Self::Heaptrack => "heaptrack",
            Self::Memray => "memray",
            Self::Massif => "massif",
            Self::Bpftrace => "bpftrace",
            Self::Seccomp => "`--seccomp`",
            Self::Strace => "strace",
        }
    }

    pub fn is_tracer(self) -> bool {
        matches!(self, Self::Default | Self::NoHeap | Self::Ptrace | Self::Floor | Self::Seccomp)
    }

    pub fn runs_once(self) -> bool {
        matches!(self, Self::Massif | Self::Bpftrace)
    }

    /// A tool that lives inside the workload cannot be told from it, so the two are watched together.
    pub fn watched(self) -> Watched {
        match self {
            Self::Native | Self::Heaptrack | Self::Memray | Self::Massif => Watched::Tree,
            _ => Watched::Tool,
        }
    }

    /// Why it cannot do its job on this workload.
    pub fn obstacle(self, workload: Workload) -> Option<&'static str> {
        match self {
            Self::Memray if workload != Workload::Objects => Some("Python only"),
            Self::Heaptrack | Self::Bpftrace if workload.has_children() => Some("one process only"),
            _ => None,
        }
    }

    /// Makes it ready, and returns a peer's version. An error says how to install it.
    pub fn prepare(self, lab: &Lab, plan: &Plan) -> Result<Option<String>> {
        let version = |line: &str, package: &str| {
            let text = lab.output(line).with_context(|| format!("install it with `apt-get install {package}`"))?;
            anyhow::Ok(text.lines().next().unwrap_or_default().to_owned())
        };
        Ok(Some(match self {
            Self::Heaptrack => version("heaptrack --version", "heaptrack")?,
            Self::Massif => version("valgrind --version", "valgrind")?,
            Self::Strace => version("strace --version", "strace")?,
            Self::Memray => {
                let home = shell::target_folder().join("memray");
                std::os::unix::fs::symlink(&home, lab.path("memray"))?;
                let install = format!("{PYTHON} -m venv '{}' && memray/bin/pip -q install memray", home.display());
                let line = format!("{{ test -x memray/bin/memray || {{ {install}; }}; }} && memray/bin/memray -V");
                format!("memray {}", version(&line, "python3-venv")?)
            }
            Self::Bpftrace => {
                let found = version(&format!("{} --version", plan.bpftrace), "bpftrace")?;
                let mut numbers = found.split(['v', '.']).skip(1).map_while(|word| word.parse().ok());
                ensure!(
                    numbers.next().zip(numbers.next()) >= Some(OLDEST_BPFTRACE),
                    "{found} is too old, and may probe every process; name 0.20 or later with --bpftrace"
                );
                lab.output("mkdir -p private && cp $(gcc -print-file-name=libc.so.6) private")?;
                found
            }
            _ => return Ok(None),
        }))
    }

    /// The command that runs the workload. Peers write into `out/`.
    pub fn recording(self, workload: Workload, plan: &Plan) -> String {
        const TRACE: &str = "./tracer run --json report.json";
        let job = workload.line();
        match self {
            Self::Native => job,
            Self::Default => format!("{TRACE} --backend ebpf -- {job}"),
            Self::NoHeap => format!("{TRACE} --backend ebpf --no-heap -- {job}"),
            Self::Ptrace => format!("{TRACE} --backend ptrace -- {job}"),
            Self::Seccomp => format!("{TRACE} --backend ptrace --seccomp -- {job}"),
            Self::Floor => format!("env TRACER_WITHOUT=heap-programs {TRACE} --backend ebpf --no-stacks -- {job}"),
            Self::Heaptrack => format!("heaptrack -o out/heap {job}"),
            Self::Memray => format!("memray/bin/memray run --native -o out/heap {}", job.trim_start_matches(PYTHON)),
            Self::Massif => format!("valgrind --tool=massif --trace-children=yes --massif-out-file=out/%p {job}"),
            Self::Bpftrace => format!("{} -c '/usr/bin/env LD_LIBRARY_PATH=private {job}' memleak.bt", plan.bpftrace),
            Self::Strace => format!("strace -f -e trace=memory -o /dev/null {job}"),
        }
    }

    /// The command that turns the recording into text, for a tool that needs one.
    pub fn reporting(self) -> Option<&'static str> {
        match self {
            Self::Heaptrack => Some("heaptrack_print out/heap.*"),
            Self::Memray => Some("memray/bin/memray summary out/heap"),
            Self::Massif => Some("sh -ec 'for file in out/*; do ms_print $file; done'"),
            _ => None,
        }
    }
}
