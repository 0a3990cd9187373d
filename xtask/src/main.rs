//! The project's own commands: `cargo xtask --help`.

mod apt;
mod architecture;
mod bench;
mod dist;
mod ebpf;
mod shell;
mod test;
mod vm;

use anyhow::Result;
use clap::Parser;

use self::architecture::Architecture;

#[derive(Parser)]
enum Task {
    /// Install what the tests need, and run them
    Test {
        /// Do not use sudo: skip the tests that need root
        #[arg(long)]
        no_sudo: bool,
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Only install and fetch what `test` and `vm-test` need
    Prepare {
        /// A series of kernels, as for vm-test; repeatable
        #[arg(long = "kernel", value_name = "SERIES")]
        kernels: Vec<String>,
    },
    /// Run the end-to-end tests on other kernels, in QEMU
    VmTest(vm::Arguments),
    /// Run the recipes for Docker, Podman and systemd with the release files, in QEMU
    Recipes(vm::Recipes),
    /// Abuse six tracers at once for half an hour, in QEMU
    Soak(vm::Soak),
    /// Measure tracer's speed and accuracy
    Bench(bench::Plan),
    /// Build a static binary for each architecture, and its tarball, Debian package, wheel and OCI image in target/dist
    Dist(dist::Arguments),
    /// Rebuild the committed BPF objects
    BuildEbpf {
        /// Change nothing; fail if an object does not match its source
        #[arg(long)]
        check: bool,
    },
    /// Run clippy on the BPF programs
    LintEbpf,
}

fn main() -> Result<()> {
    std::env::set_current_dir(shell::root())?;
    match Task::parse() {
        Task::Test { no_sudo, filter } => test::run(no_sudo, filter),
        Task::Prepare { kernels } => {
            test::install().and_then(|()| vm::prepare(Architecture::default(), &kernels).map(drop))
        }
        Task::VmTest(arguments) => vm::run(&arguments),
        Task::Recipes(recipes) => {
            dist::run(dist::Arguments::native()).and_then(|()| vm::recipes(&recipes, &dist::folder()))
        }
        Task::Soak(soak) => vm::soak(&soak),
        Task::Bench(plan) => bench::run(&plan),
        Task::Dist(arguments) => dist::run(arguments),
        Task::BuildEbpf { check } => ebpf::build(check),
        Task::LintEbpf => ebpf::lint(),
    }
}
