//! The end-to-end tests on Debian's kernels, in QEMU.

mod compiler;
mod disk;
mod guest;
mod kernel;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::kernel::Kernel;
use crate::apt::{self, Apt};
use crate::shell::{self, cargo};

/// Between them, they load every program and take each fallback that an older kernel needs.
const SHORT: [&str; 8] = [
    "tree::a_forks_heap_starts_empty",
    "tree::an_unmapped_memory_file_is_counted_and_named",
    "heap::every_kind_of_call_counts_once",
    "heap::exceptions_longjmp_and_seccomp_work_as_untraced",
    "heap::threads_that_preempt_each_other",
    "resident::anonymous_memory_is",
    "resident::swapping_does_not_lower_the_footprint",
    "limits::an_oom_kill_of_any_process_names_the_victim",
];

/// What these test is the same on every kernel, so they run only when a filter names them.
const SAME_EVERYWHERE: [&str; 5] = ["examples::", "gate::", "hostile::", "live::", "reports::"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A series of Debian's cloud kernels, of which the newest is taken; repeatable
    #[arg(long = "kernel", value_name = "SERIES", default_values = ["6.1", "6.12", "6.17", "7"])]
    kernels: Vec<String>,
    /// The guest's CPUs
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    cpus: u8,
    /// Run only a few tests, which load every BPF program and take the main fallbacks
    #[arg(long, conflicts_with = "filters")]
    short: bool,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let folder = shell::target_folder().join("vm");
    install(&folder)?;
    let kernels = Kernel::fetch_all(&arguments.kernels, &folder)?;
    let (tests, tracer) = build()?;
    let only = if arguments.short { SHORT.join(",") } else { arguments.filters.join(",") };
    let skipped = SAME_EVERYWHERE.map(|module| format!("--skip={module}")).join(" ");
    let plan = format!("{}\n{only}\n{}\n", tests.display(), if only.is_empty() { skipped.as_str() } else { "" });
    let scratch = tempfile::tempdir_in(&folder)?;
    let disk = disk::make(scratch.path(), &tests, &tracer, &kernels, &plan)?;
    let mut outcomes = Vec::new();
    for kernel in &kernels {
        let started = Instant::now();
        let passed = guest::boot(kernel, &disk, arguments.cpus)?;
        outcomes.push((&kernel.release, passed, started.elapsed()));
    }
    for (release, passed, time) in &outcomes {
        println!("{release}: {} in {time:.0?}", if *passed { "passed" } else { "FAILED" });
    }
    ensure!(outcomes.iter().all(|(_, passed, _)| *passed), "the tests failed on a kernel");
    Ok(())
}

fn install(folder: &Path) -> Result<()> {
    apt::install(["debian-archive-keyring", "e2fsprogs", "g++", "gcc"].into_iter().chain(disk::PACKAGES))?;
    if shell::is_installed(guest::QEMU) {
        return Ok(());
    }
    if !std::fs::read_to_string("/etc/os-release")?.contains("VERSION_CODENAME=bookworm") {
        return apt::install(["qemu-system-x86"]);
    }
    // Debian 12's own QEMU is slower, and cannot be installed beside the qemu-utils of its backports.
    let suites = ["bookworm", "bookworm-security", "bookworm-backports"];
    let packages = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"];
    let wanted = packages.map(|package| format!("{package}/bookworm-backports"));
    Apt::private(&folder.join("apt-qemu"), &suites)?.install(&wanted.each_ref().map(String::as_str))
}

/// The test program, and the tracer that it runs.
fn build() -> Result<(PathBuf, PathBuf)> {
    let mut build = cargo(&["test", "--locked", "--release", "--package", "tracer", "--test", "end-to-end"]);
    let messages = shell::output(build.args(["--no-run", "--message-format=json-render-diagnostics"]))?;
    let executable = |name: &str| {
        let mut built = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let found = built.find(|message| message["target"]["name"] == name && message["executable"].is_string());
        found.and_then(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo built no program")
    };
    Ok((executable("end-to-end")?, executable("tracer")?))
}
