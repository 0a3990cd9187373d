//! The columns of the comparison: how each tool is installed, records a workload and reports on it.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::workload::Workload;
use crate::bench::lab::Verb;
use crate::bench::memory::Watched;
use crate::bench::{Lab, Plan};

/// Before 0.20 its uprobes ignore the pid and trap in every process.
const OLDEST_BPFTRACE: (u32, u32) = (0, 20);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    Native,
    /// tracer, with no flag
    Default,
    NoHeap,
    /// tracer's tracepoints, with empty programs
    Hooks,
    Heap,
    /// tracer's probes, with empty programs
    Floor,
    Ptrace,
    /// A stop at each system call, at which nothing is done
    Stops,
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
            Self::Hooks => "empty hooks",
            Self::Heap => "`--heap`",
            Self::Ptrace => "ptrace",
            Self::Stops => "empty stops",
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
        matches!(self, Self::Default | Self::NoHeap | Self::Heap | Self::Ptrace | Self::Floor | Self::Seccomp)
    }

    /// Whether it takes so many times the native time that it is repeated less.
    pub fn is_slow(self) -> bool {
        matches!(self, Self::Heap | Self::Floor | Self::Heaptrack | Self::Memray | Self::Massif | Self::Bpftrace)
    }

    /// A tool that lives inside the workload cannot be told from it, so the two are watched together.
    pub fn watched(self) -> Watched {
        match self {
            Self::Native | Self::Hooks | Self::Heaptrack | Self::Memray | Self::Massif => Watched::Tree,
            _ => Watched::Tool,
        }
    }

    /// Why it cannot do its job on this workload.
    pub fn obstacle(self, workload: Workload) -> Option<&'static str> {
        match self {
            Self::Memray if !workload.is_python() => Some("Python only"),
            Self::Heaptrack | Self::Bpftrace | Self::Stops if workload.has_children() => Some("one process only"),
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
                lab.install_in_python("memray")?;
                format!("memray {}", lab.output("python/bin/memray -V")?.trim())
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
    pub fn recording(self, lab: &Lab, workload: Workload, plan: &Plan) -> Result<String> {
        const TRACE: &str = "./tracer run --json report.json";
        let job = workload.line();
        Ok(match self {
            Self::Native => job,
            // The report shows that nothing was lost. With it, the usual limit must be asked for.
            Self::Default => format!("{TRACE} --backend ebpf --max-overhead 10% -- {job}"),
            Self::NoHeap => format!("{TRACE} --backend ebpf --no-heap -- {job}"),
            Self::Hooks => format!("{} {job}", lab.with_empty_hooks(Verb::Run)?),
            Self::Heap => format!("{TRACE} --backend ebpf --heap -- {job}"),
            Self::Stops => format!("./empty_ptrace {job}"),
            Self::Ptrace => format!("{TRACE} --backend ptrace -- {job}"),
            Self::Seccomp => format!("{TRACE} --backend ptrace --seccomp -- {job}"),
            Self::Floor => format!("env TRACER_WITHOUT=heap-programs {TRACE} --backend ebpf --no-stacks -- {job}"),
            Self::Heaptrack => format!("heaptrack -o out/heap {job}"),
            Self::Memray => job.replace("bin/python", "bin/memray run --native -o out/heap"),
            Self::Massif => format!("valgrind --tool=massif --trace-children=yes --massif-out-file=out/%p {job}"),
            Self::Bpftrace => format!("{} -c '/usr/bin/env LD_LIBRARY_PATH=private {job}' memleak.bt", plan.bpftrace),
            Self::Strace => format!("strace -f -e trace=memory -o /dev/null {job}"),
        })
    }

    /// The command that turns the recording into text, for a tool that needs one.
    pub fn reporting(self) -> Option<&'static str> {
        match self {
            Self::Heaptrack => Some("heaptrack_print out/heap.*"),
            Self::Memray => Some("python/bin/memray summary out/heap"),
            Self::Massif => Some("sh -ec 'for file in out/*; do ms_print $file; done'"),
            _ => None,
        }
    }
}
