//! The project's own commands: `cargo xtask --help`.

mod ebpf;
mod shell;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Rebuild the committed BPF object
    BuildEbpf {
        /// Change nothing; fail if the object does not match its source
        #[arg(long)]
        check: bool,
    },
    /// Run clippy on the BPF programs
    LintEbpf,
}

fn main() -> Result<()> {
    std::env::set_current_dir(shell::root())?;
    match Task::parse() {
        Task::BuildEbpf { check } => ebpf::build(check),
        Task::LintEbpf => ebpf::lint(),
    }
}
