//! The benchmark. Each part prints a Markdown table for the docs.

mod limits;
mod measure;
mod overhead;
mod page;
mod probes;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::Value;
use tempfile::TempDir;

use crate::shell::{self, cargo};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// What a malloc/free pair, a process and a system call cost, and tracer's own memory
    Probes,
    /// Whole commands in each mode
    Overhead,
    /// suggested_limit against the limit that fit proves
    Limits,
    /// The size and opening time of the page for 100,000 stacks
    Page,
}

/// A folder on disk with tracer and the built workloads. Commands are shell lines that run in it.
struct Lab {
    folder: TempDir,
    repeats: usize,
}

pub fn run(parts: &[Part], repeats: usize) -> Result<()> {
    ensure!(shell::is_root()?, "the benchmark needs root: sudo env \"PATH=$PATH\" cargo xtask bench");
    shell::run(&mut cargo(&["build", "--locked", "--release", "--package=tracer"]))?;
    let lab = Lab { folder: tempfile::Builder::new().prefix("tracer-bench-").tempdir_in("/var/tmp")?, repeats };
    let workloads = shell::root().join("xtask/workloads/.");
    shell::run(Command::new("cp").arg("-r").args([
        workloads,
        shell::target_folder().join("release/tracer"),
        lab.path(""),
    ]))?;
    lab.output("for source in *.c; do gcc -O2 -g -pthread $source -o ${source%.c} || exit; done")?;
    for part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        match part {
            Part::Probes => probes::run(&lab)?,
            Part::Overhead => overhead::run(&lab)?,
            Part::Page => page::run(&lab)?,
            Part::Limits => limits::run(&lab)?,
        }
    }
    Ok(())
}

impl Lab {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.folder).env_remove("SUDO_UID");
        command
    }

    /// The line's stdout. Its stderr is shown only if it fails.
    fn output(&self, line: &str) -> Result<String> {
        let done = self.command(line).output()?;
        ensure!(done.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&done.stderr));
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    }

    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.path(name))?)?)
    }
}

fn print_header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

fn mebibytes(bytes: f64) -> String {
    format!("{:.1}", bytes / f64::from(1 << 20))
}
