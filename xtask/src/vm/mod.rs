//! The end-to-end tests on Debian's kernels, in QEMU.

mod compiler;
mod disk;
mod foreign;
mod guest;
mod kernel;
mod system;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::kernel::Kernel;
use crate::apt::{self, Apt};
use crate::architecture::Architecture;
use crate::shell;

/// Between them, they load every program and take each fallback that an older kernel needs. Some need what
/// only a guest has: swap, huge pages and a rule for sudo.
const SHORT: [&str; 14] = [
    "hard_cases::through_real_sudo",
    "resident::hugetlb_counts",
    "cost::attach_sees_each_call",
    "footprint::a_burst_of_copies",
    "busy::a_report_on_request_has_every_mapping",
    "harm::a_handler_may_allocate_on_a_signal_stack",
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
const SAME_EVERYWHERE: [&str; 9] =
    ["examples::", "gate::", "hostile::", "languages::", "live::", "names::", "page::", "reports::", "runners::"];

/// They find overruns, and uses of freed memory. Checking the caches of large objects too would leave the guest time for
/// little but the verifier, so those are only sampled. Warnings show as they come, between the rounds that caused them.
const KERNEL_CHECKS: &str = "slub_debug=FZP;-,kmalloc-1k,kmalloc-2k,kmalloc-4k,kmalloc-8k,kmalloc-cg-1k,kmalloc-cg-2k,\
    kmalloc-cg-4k,kmalloc-cg-8k kfence.sample_interval=100 loglevel=5";

#[derive(clap::Args)]
struct Machine {
    /// The guest's processor [default: this machine's]
    #[arg(long = "arch", value_name = "NAME", value_enum, default_value_t, hide_default_value = true)]
    architecture: Architecture,
    /// The guest's CPUs
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    cpus: u8,
    /// How many CPUs the guest's kernel must make room for, as a cloud's guests do [default: --cpus]
    #[arg(long, value_name = "COUNT")]
    possible_cpus: Option<u8>,
    /// When the guest's kernel preempts. `full` brings out the most races, and `lazy` is Debian's choice from 7.0 on
    /// [default: full, and voluntary on 6.1]
    #[arg(long, value_parser = ["full", "lazy", "voluntary"])]
    preempt: Option<String>,
}

impl Machine {
    /// With full preemption, 6.1 hides some events from tracer, and the tests' figures are then not exact.
    fn preemption(&self, kernel: &Kernel) -> &str {
        self.preempt.as_deref().unwrap_or(if kernel.release.starts_with("6.1.") { "voluntary" } else { "full" })
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A series of Debian's cloud kernels, of which the newest is taken. On arm64, `-16k` after it asks for larger
    /// pages; repeatable [default: 6.1, 6.12, 6.17 and 7; on arm64, 6.1 and 7-16k]
    #[arg(long = "kernel", value_name = "SERIES")]
    kernels: Vec<String>,
    #[command(flatten)]
    machine: Machine,
    /// Run only a few tests, which load every BPF program and take the main fallbacks
    #[arg(long, conflicts_with = "filters")]
    short: bool,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

#[derive(clap::Args)]
pub struct Soak {
    /// A series of Debian's cloud kernels, of which the newest is taken; repeatable
    #[arg(long = "kernel", value_name = "SERIES", default_values = ["7", "6.12"])]
    kernels: Vec<String>,
    #[command(flatten)]
    machine: Machine,
    /// For how long, on each kernel
    #[arg(long, default_value = "30min", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Chooses the jobs, the modes and the abuse
    #[arg(long, default_value_t = 0)]
    seed: u32,
}

#[derive(clap::Args)]
pub struct Recipes {
    /// A series of Debian's cloud kernels, of which the newest is taken; repeatable
    #[arg(long = "kernel", value_name = "SERIES", default_values = ["7"])]
    kernels: Vec<String>,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

/// What a guest is to do.
#[derive(Default)]
struct Plan {
    /// Parts of the tests' names, with commas between them.
    only: String,
    /// For the test program.
    flags: String,
    /// The soak's seconds and seed.
    soak: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let only = if arguments.short { SHORT.join(",") } else { arguments.filters.join(",") };
    let skipped = SAME_EVERYWHERE.iter().filter(|_| only.is_empty()).map(|module| format!("--skip={module} "));
    let usual: &[&str] = match arguments.machine.architecture {
        Architecture::X86_64 => &["6.1", "6.12", "6.17", "7"],
        Architecture::Arm64 => &["6.1", "7-16k"],
    };
    let usual = Vec::from_iter(usual.iter().map(|&series| series.to_owned()));
    let series = if arguments.kernels.is_empty() { &usual } else { &arguments.kernels };
    boot_each(series, &arguments.machine, &Plan { flags: skipped.collect(), only, soak: None })
}

pub fn soak(soak: &Soak) -> Result<()> {
    apt::install(["default-jdk-headless"].into_iter().chain((!shell::is_installed("node")).then_some("nodejs")))?;
    let numbers = format!("{} {}", soak.duration.as_secs(), soak.seed);
    boot_each(&soak.kernels, &soak.machine, &Plan { only: "soak::".into(), soak: Some(numbers), ..Plan::default() })
}

/// `releases` is the folder that `dist` has filled.
pub fn recipes(recipes: &Recipes, releases: &Path) -> Result<()> {
    let architecture = Architecture::default();
    let (folder, kernels) = prepare(architecture, &recipes.kernels)?;
    let scratch = tempfile::tempdir_in(&folder)?;
    let disk = system::make(scratch.path(), build(architecture)?, releases, &kernels, &recipes.filters.join(","))?;
    boot_all(
        &kernels,
        &disk,
        &Machine { architecture, cpus: 2, possible_cpus: None, preempt: None },
        system::KERNEL_ARGUMENTS,
    )
}

/// Runs the first of these files on the newest kernel of a series, in place of the tests.
pub fn run_program(files: &[PathBuf], series: &str, possible_cpus: u8) -> Result<()> {
    let architecture = Architecture::default();
    let machine = Machine { architecture, cpus: 2, possible_cpus: Some(possible_cpus), preempt: Some("lazy".into()) };
    boot_with(files.to_vec(), &[series.into()], &machine, &Plan::default())
}

fn boot_each(series: &[String], machine: &Machine, plan: &Plan) -> Result<()> {
    boot_with(build(machine.architecture)?.into(), series, machine, plan)
}

/// The first of the programs is the one to run.
fn boot_with(
    mut programs: Vec<PathBuf>,
    series: &[String],
    machine: &Machine,
    Plan { only, flags, soak }: &Plan,
) -> Result<()> {
    let (folder, kernels) = prepare(machine.architecture, series)?;
    let plan = format!("{}\n{only}\n{flags}\n{}\n", programs[0].display(), soak.as_deref().unwrap_or_default());
    if soak.is_some() && !machine.architecture.is_foreign() {
        programs.extend(disk::runtimes()?);
    }
    let scratch = tempfile::tempdir_in(&folder)?;
    let disk = disk::make(scratch.path(), programs, &kernels, &plan)?;
    boot_all(&kernels, &disk, machine, if soak.is_some() { KERNEL_CHECKS } else { "" })
}

fn boot_all(kernels: &[Kernel], disk: &Path, machine: &Machine, more: &str) -> Result<()> {
    let mut outcomes = Vec::new();
    for kernel in kernels {
        let started = Instant::now();
        let kernel_arguments = format!("preempt={} maxcpus={} {more}", machine.preemption(kernel), machine.cpus);
        // Without a hypervisor the kernel makes no room for CPUs to come, so they are there and stay offline.
        let present = machine.possible_cpus.unwrap_or(0).max(machine.cpus);
        let passed = guest::boot(kernel, disk, present, &kernel_arguments)?;
        outcomes.push((&kernel.release, passed, started.elapsed()));
    }
    for (release, passed, time) in &outcomes {
        println!("{release}: {} in {time:.0?}", if *passed { "passed" } else { "FAILED" });
    }
    ensure!(outcomes.iter().all(|(_, passed, _)| *passed), "the tests failed on a kernel");
    Ok(())
}

/// Installs the emulator, and fetches the kernels into the folder that it returns.
pub fn prepare(architecture: Architecture, series: &[String]) -> Result<(PathBuf, Vec<Kernel>)> {
    let folder = shell::target_folder().join("vm");
    install(architecture, &folder)?;
    Kernel::fetch_all(architecture, series, &folder).map(|kernels| (folder, kernels))
}

fn install(architecture: Architecture, folder: &Path) -> Result<()> {
    apt::install(["debian-archive-keyring", "e2fsprogs", "golang-go"].into_iter().chain(disk::PACKAGES))?;
    architecture.install("g++")?;
    if shell::is_installed(&guest::emulator(architecture)) {
        return Ok(());
    }
    let own: &[&str] = match architecture {
        Architecture::X86_64 => &["qemu-system-x86", "seabios"],
        Architecture::Arm64 => &["qemu-system-arm"],
    };
    if !std::fs::read_to_string("/etc/os-release")?.contains("VERSION_CODENAME=bookworm") {
        return apt::install(own.iter().copied());
    }
    // Debian 12's own QEMU is slower, and cannot be installed beside the qemu-utils of its backports.
    let suites = ["bookworm", "bookworm-security", "bookworm-backports"];
    let packages = own.iter().chain(&["qemu-system-common", "qemu-system-data"]);
    let wanted = Vec::from_iter(packages.map(|package| format!("{package}/bookworm-backports")));
    let apt = Apt::private(&folder.join("apt-qemu"), Architecture::default(), &suites)?;
    apt.install(&Vec::from_iter(wanted.iter().map(String::as_str)))
}

/// The test program, and the tracer that it runs.
fn build(architecture: Architecture) -> Result<[PathBuf; 2]> {
    let mut build = architecture.cargo(&["test", "--locked", "--release", "--package=tracer", "--test=end-to-end"])?;
    let messages = shell::output(build.args(["--no-run", "--message-format=json-render-diagnostics"]))?;
    let executable = |name: &str| {
        let mut built = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let found = built.find(|message| message["target"]["name"] == name && message["executable"].is_string());
        found.and_then(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo built no program")
    };
    Ok([executable("end-to-end")?, executable("tracer")?])
}
