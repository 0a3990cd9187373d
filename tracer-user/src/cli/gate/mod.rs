//! `tracer gate`

mod baseline;
mod distinct;
mod given;
mod inputs;
mod limits;
mod probes;
mod verdict;

use std::path::PathBuf;

use anyhow::Result;

use self::baseline::BaselineFile;
use self::given::Given;
use self::limits::{LimitFlags, Limits};
use self::verdict::{VerdictFiles, VerdictFlags};
use super::bad_usage;
use super::options::{Launching, Tracing};
use super::output_flags::OutputFlags;
use crate::analysis::gate::{Outcome, Verdict};
use crate::capture::Options;
use crate::launch::{Command, LaunchError};
use crate::live::outputs::Outputs;
use crate::metric::Metric;
use crate::output::console::{complain, say};
use crate::profile::{Findings, Stored, base_name};
use crate::session;

const STATUSES: &str = "Exit status, the first that applies: 2 bad usage, 1 over a limit, 3 the command failed, \
    4 a limit could not be verified, 0 passed. 125 if tracer itself fails.";

#[derive(clap::Args)]
#[command(after_help = STATUSES)]
#[command(mut_arg("command", |command| command.required(false).required_unless_present("from")))]
pub struct Arguments {
    // It comes first, because each field takes its values out of the matches.
    #[command(flatten)]
    given: Box<Given>,
    /// Run the command this many times, and judge the median
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Judge a JSON report or a recording instead of a command; repeat it to judge the median
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "runs", "heap", "memory_limit", "blame", "fixed_addresses"])]
    from: Vec<PathBuf>,
    #[command(flatten)]
    limits: Box<LimitFlags>,
    #[command(flatten)]
    verdict: Box<VerdictFlags>,
    #[command(flatten)]
    tracing: Tracing,
    /// Probe the allocator even though no limit needs it
    #[arg(long, conflicts_with = "no_heap", help_heading = "Tracing")]
    heap: bool,
    #[command(flatten)]
    launching: Launching,
    #[command(flatten)]
    outputs: OutputFlags,
}

pub fn execute(arguments: Arguments) -> Result<i32> {
    let Arguments { runs, from, limits, verdict, tracing, heap, launching, outputs, given } = arguments;
    let (command, options) = launching.prepare(&tracing)?;
    let caller = &command.caller;
    let mut stored = from.iter().map(|path| inputs::whole_run(path, caller)).collect::<Result<Vec<_>>>()?;
    let has_declared = stored.iter().flat_map(|run| &run.report().phases).any(|phase| !phase.limits.is_empty());
    let limits = limits.read(has_declared || is_pytest(&command), caller).map_err(bad_usage)?;
    stored.iter_mut().try_for_each(|run| tracing.own.apply(run))?;
    let options = probes::needed(options, heap, &limits, &given);
    let mut outputs = match stored.iter().min_by_key(|run| run.profile().is_some()) {
        Some(barest) => outputs.open_for(caller, barest)?,
        None => outputs.open(caller, &options)?,
    };
    outputs.spare_command(&command)?;
    let verdict_files = verdict.open(&command)?;
    let new_baseline = BaselineFile::open(&limits, &stored, caller)?;
    distinct::check(&given, limits.budget.baseline.as_deref()).map_err(bad_usage)?;
    let measured = if stored.is_empty() { measure(&command, &options, runs, &mut outputs) } else { Ok(stored) };
    match measured {
        Ok(runs) => judge(&limits, &runs, outputs, verdict_files, new_baseline),
        Err(error) if error.is::<LaunchError>() => {
            let verdict = Verdict::not_started(command.text(), error.to_string());
            conclude(&verdict, verdict_files.write(&verdict))
        }
        Err(error) => Err(error),
    }
}

/// Also as `python -m pytest`, behind a wrapper, or in a shell's command line.
fn is_pytest(command: &Command) -> bool {
    command.text().iter().flat_map(|word| word.split_whitespace()).any(|word| {
        let name = base_name(word);
        ["pytest", "pytest-3", "py.test", "-mpytest"].contains(&name)
    })
}

/// A run that fails is the last, and is judged alone.
fn measure(command: &Command, options: &Options, runs: u32, outputs: &mut Outputs) -> Result<Vec<Stored>> {
    let mut done = Vec::new();
    for run in 1..=runs {
        if runs > 1 {
            say(&format!("tracer: run {run} of {runs}\n"));
        }
        let profile = session::run(command, options, outputs)?;
        outputs.clear_progress();
        if Verdict::has_failed(profile.report.exit) {
            return Ok(vec![Stored::Recording(Box::new(profile))]);
        }
        done.push(Stored::Recording(Box::new(profile)));
    }
    Ok(done)
}

fn judge(
    limits: &Limits,
    runs: &[Stored],
    outputs: Outputs,
    verdict_files: VerdictFiles,
    new_baseline: Option<BaselineFile>,
) -> Result<i32> {
    let runs: Vec<Findings> = runs.iter().map(Findings::from).collect();
    let typical = median(&runs, limits.metrics().next().unwrap_or(Metric::PeakFootprint));
    // A new baseline must pass against itself, or no later run could.
    let baseline =
        new_baseline.as_ref().map(|file| file.baseline(typical, &runs, limits)).or_else(|| limits.baseline());
    let verdict = Verdict::of(&limits.budget, baseline.as_ref(), &runs);
    let mut written = vec![outputs.write(typical)];
    written.extend(verdict_files.write(&verdict));
    match new_baseline.zip(baseline) {
        Some((file, new)) if verdict.outcome == Outcome::Passed => {
            written.push(file.write(typical, &new.brief, limits))
        }
        Some(_) => say("tracer: the baseline was not written, because the gate failed\n"),
        None => {}
    }
    conclude(&verdict, written)
}

fn median<'a>(runs: &[Findings<'a>], metric: Metric) -> Findings<'a> {
    let mut sorted = runs.to_vec();
    sorted.sort_by_key(|run| run.report.value(metric));
    sorted[sorted.len() / 2]
}

/// A file that could not be written fails a gate that would pass, and hides no other failure.
fn conclude(verdict: &Verdict, written: Vec<Result<()>>) -> Result<i32> {
    let mut failures: Vec<_> = written.into_iter().filter_map(Result::err).collect();
    let fatal = failures.pop_if(|_| verdict.outcome == Outcome::Passed);
    failures.iter().for_each(complain);
    fatal.map_or(Ok(verdict.status), Err)
}
