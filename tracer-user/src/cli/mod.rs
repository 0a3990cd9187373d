//! The command line: one file for each command, which only wires the other folders together.

mod attach;
mod destination;
mod diff;
mod doctor;
mod explain;
mod fit;
mod formats;
mod gate;
mod listen;
mod manual;
mod options;
mod output_flags;
mod outputs;
mod report;
mod run;
mod saving;
mod target;
mod tips;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::capture::{Caller, LaunchError};
use crate::output::terminal::Terminal;
use crate::output::text;
use crate::profile::Stored;

const BAD_USAGE: i32 = 2;
const TRACER_FAILED: i32 = 125;

/// How much memory does this job really need, and which code holds it?
#[derive(Parser)]
#[command(name = "tracer", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Show what tracer and its kernel side are doing
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Trace a command and all its descendants
    Run(run::Arguments),
    /// Trace a running process and its descendants
    Attach(attach::Arguments),
    /// Run a command, and fail if it passes a memory limit
    Gate(gate::Arguments),
    /// Find the smallest memory limit that a command survives, by running it many times
    Fit(fit::Arguments),
    /// Make any output from a recording, without root
    Report(report::Arguments),
    /// Show what changed between two recordings or JSON reports
    Diff(diff::Arguments),
    /// Say what a metric counts, what it leaves out, and how it is measured
    Explain(explain::Arguments),
    /// Try each feature, and give the fix for those that do not work here
    Doctor(doctor::Arguments),
    /// Print the JSON Schema of the report
    Schema,
    /// Print a script that completes tracer's commands and flags in a shell
    Completions(manual::Completions),
    /// Write the man pages
    #[command(hide = true)]
    Man(manual::Pages),
    /// Be the process that closes a trace's links
    #[command(hide = true)]
    LinkKeeper,
}

/// A mistake that the parser cannot see: flags that are wrong together, or a bad input file.
#[derive(Debug)]
struct BadUsage(String);

impl std::fmt::Display for BadUsage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadUsage {}

fn bad_usage(error: anyhow::Error) -> BadUsage {
    BadUsage(format!("{error:#}"))
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    // Any lower status from `run` could be the command's own.
    let is_run = words.iter().find(|word| !word.starts_with('-')).is_some_and(|word| word == "run");
    let usage_status = if is_run { TRACER_FAILED } else { BAD_USAGE };
    let status = match Arguments::try_parse() {
        Ok(arguments) => execute(arguments).unwrap_or_else(|error| {
            complain(&error);
            let otherwise = if error.is::<BadUsage>() { usage_status } else { TRACER_FAILED };
            error.downcast_ref().map_or(otherwise, LaunchError::status)
        }),
        Err(mut error) => {
            tips::add(&mut error, &words);
            let _ = error.print();
            if error.use_stderr() { usage_status } else { 0 }
        }
    };
    ExitCode::from(status as u8)
}

fn execute(arguments: Arguments) -> Result<i32> {
    let level = if arguments.verbose { log::LevelFilter::Debug } else { log::LevelFilter::Warn };
    let mut logger = env_logger::Builder::new();
    let started = std::time::Instant::now();
    logger.filter_module("tracer", level).format(move |out, record| match record.level() {
        log::Level::Debug => writeln!(out, "tracer: [{:.1?}] {}", started.elapsed(), record.args()),
        _ => writeln!(out, "tracer: warning: {}", record.args()),
    });
    logger.init();
    match arguments.command {
        Command::Run(arguments) => run::execute(arguments),
        Command::Attach(arguments) => attach::execute(arguments),
        Command::Gate(arguments) => gate::execute(arguments),
        Command::Fit(arguments) => fit::execute(arguments),
        Command::Report(arguments) => report::execute(arguments),
        Command::Diff(arguments) => diff::execute(arguments),
        Command::Explain(arguments) => explain::execute(arguments),
        Command::Completions(arguments) => manual::completions(arguments),
        Command::Man(arguments) => manual::pages(arguments),
        Command::Doctor(arguments) => doctor::execute(arguments),
        Command::LinkKeeper => crate::capture::keep_links().map(|()| 0),
        Command::Schema => manual::schema(),
    }
}

/// Reads a JSON report or a recording with the caller's rights.
fn read_stored(path: &Path, caller: &Caller) -> Result<Stored> {
    Ok(caller.with_file_rights(|| Ok(Stored::read(path)))?.map_err(bad_usage)?)
}

/// Writes text for people to stdout, wrapped to its width.
fn print(text: &str) -> Result<()> {
    print_verbatim(Terminal::of(std::io::stdout()).show(text))
}

/// Writes to stdout. A reader such as `head` may stop early.
fn print_verbatim(bytes: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(bytes.as_ref()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("could not write to stdout"),
    }
}

/// Writes to stderr. A closed one is no reason to lose the report or the exit status.
fn say(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn complain(error: &anyhow::Error) {
    let mut lines: Vec<_> = format!("{error:#}").lines().map(text::printable).collect();
    if error.chain().any(is_out_of_descriptors) {
        lines.push("tracer needs more descriptors; raise the hard limit that `ulimit -n` sets".to_owned());
    }
    say(&format!("tracer: error: {}\n", lines.join("\n")));
}

/// Any step can fail so, and libraries wrap the error in types of their own, so its text is all that they share.
fn is_out_of_descriptors(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.to_string().contains(nix::errno::Errno::EMFILE.desc())
}
