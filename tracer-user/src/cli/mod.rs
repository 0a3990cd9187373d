//! The command line: one file for each command, which only wires the other folders together.

mod attach;
mod diff;
mod doctor;
mod explain;
mod fit;
mod gate;
mod inspect;
mod listen;
mod manual;
mod mark;
mod moment;
mod names;
mod options;
mod output_flags;
mod overhead;
mod own;
mod panics;
mod report;
mod run;
mod saving;
mod target;
mod tips;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::host::caller::Caller;
use crate::launch::LaunchError;
use crate::output::console::{BadUsage, complain};
use crate::profile::Stored;

const BAD_USAGE: i32 = 2;
const TRACER_FAILED: i32 = 125;

/// How much memory does this job really need, and which code holds it?
#[derive(Parser)]
#[command(name = "tracer", version)]
struct Arguments {
    #[command(subcommand)]
    command: Action,
    /// Show what tracer and its kernel side are doing
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Trace a command and all its descendants
    Run(run::Arguments),
    /// Trace a running process and its descendants
    Attach(attach::Arguments),
    /// Explain what a running process holds now, without stopping it
    Inspect(inspect::Arguments),
    /// Run a command, and fail if it passes a memory limit
    Gate(gate::Arguments),
    /// Find the smallest memory limit that a command survives, by running it many times
    Fit(fit::Arguments),
    /// Make any output from a recording, without root
    Report(report::Arguments),
    /// Show what changed between two recordings, JSON reports or moments
    Diff(diff::Arguments),
    /// Begin or end a phase of the calling script
    Mark(mark::Arguments),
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
    /// Be the process that finds names in the target's files
    #[command(hide = true)]
    Namer,
}

fn bad_usage(error: anyhow::Error) -> BadUsage {
    BadUsage(format!("{error:#}"))
}

pub fn main() -> ExitCode {
    crate::host::directory::pin_host_lookup();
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
    let level = if arguments.verbose { log::LevelFilter::Debug } else { log::LevelFilter::Info };
    let mut logger = env_logger::Builder::new();
    let started = std::time::Instant::now();
    logger.filter_module("tracer", level).format(move |out, record| match record.level() {
        log::Level::Debug => writeln!(out, "tracer: [{:.1?}] {}", started.elapsed(), record.args()),
        log::Level::Info => writeln!(out, "tracer: {}", record.args()),
        _ => writeln!(out, "tracer: warning: {}", record.args()),
    });
    logger.init();
    // A crash of the namer is one of its answers, and the keeper's threads must finish removing their probes.
    if !matches!(arguments.command, Action::Namer | Action::LinkKeeper) {
        panics::end_tracer();
    }
    match arguments.command {
        Action::Run(arguments) => run::execute(arguments),
        Action::Attach(arguments) => attach::execute(arguments),
        Action::Inspect(arguments) => inspect::execute(arguments),
        Action::Gate(arguments) => gate::execute(arguments),
        Action::Fit(arguments) => fit::execute(arguments),
        Action::Report(arguments) => report::execute(arguments),
        Action::Diff(arguments) => diff::execute(arguments),
        Action::Mark(arguments) => Ok(mark::execute(arguments)),
        Action::Explain(arguments) => explain::execute(arguments),
        Action::Completions(arguments) => manual::completions(arguments),
        Action::Man(arguments) => manual::pages(arguments),
        Action::Doctor(arguments) => doctor::execute(arguments),
        Action::LinkKeeper => crate::capture::ebpf::keep_links().map(|()| 0),
        Action::Namer => crate::symbolize::helper::serve().map(|()| 0),
        Action::Schema => manual::schema(),
    }
}

/// Reads a JSON report or a recording with the caller's rights.
fn read_stored(path: &Path, caller: &Caller) -> Result<Stored> {
    Ok(caller.with_file_rights(|| Ok(Stored::read(path)))?.map_err(bad_usage)?)
}
