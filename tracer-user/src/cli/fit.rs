//! `tracer fit`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::capture::Options;
use crate::fit::result::Fit;
use crate::fit::{self, Search};
use crate::host::caller::Caller;
use crate::metric::{Metric, Unit, duration, size};
use crate::output::console::{print_verbatim, say};
use crate::output::destination::Destination;
use crate::output::json;
use crate::output::text::{ending, printable};
use crate::session;

const NO_LIMIT_PASSES: i32 = 1;
const COMMAND_FAILED: i32 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many runs in a row must pass under the limit
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// When a run counts as stalled [default: three times the first run, plus 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Write the result as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Under sudo, stay root instead of acting as the caller
    #[arg(long)]
    as_root: bool,
    /// The command and its arguments; it must be safe to repeat, and to kill halfway
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn parse_timeout(text: &str) -> Result<Duration> {
    let nanoseconds = Unit::Nanoseconds.parse(text)?;
    ensure!(nanoseconds > 0, "no run ends in no time; give a longer one, or leave --timeout out");
    Ok(Duration::from_nanos(nanoseconds))
}

pub fn execute(Arguments { runs, timeout, json, as_root, command }: Arguments) -> Result<i32> {
    let command = super::options::command(command, Caller::detect(as_root)?);
    let json = json.map(|path| Destination::open(&path, &command.caller)).transpose()?;
    json.iter().try_for_each(|file| file.spare_command(&command))?;
    let highest_bytes = fit::check_limits_work(1 << 60)?;
    say(&format!(
        "tracer: fit will run the command many times, about {}, and the kernel will kill some runs halfway.\n\
         tracer: the first run measures it. The others get no input, and their output is not shown.\n",
        runs + 10
    ));
    let report = session::run(&command, &Options::TOTALS, &mut ())?.report;
    if report.exit.code != Some(0) {
        say(&format!("tracer: the command {} without any limit; fit needs one that succeeds\n", ending(report.exit)));
        return Ok(COMMAND_FAILED);
    }
    let [footprint, suggested, wall_ns] = [Metric::PeakFootprint, Metric::SuggestedLimit, Metric::WallTime]
        .map(|metric| report.value(metric).unwrap_or(0));
    say(&format!("tracer: measured a footprint of {} in {}\n", size(footprint), duration(wall_ns)));
    report.warnings.iter().for_each(|warning| say(&format!("warning: {}\n", printable(warning))));
    let patience = timeout.unwrap_or(Duration::from_nanos(wall_ns) * 3 + Duration::from_secs(5));
    let ceiling_bytes = highest_bytes.min(report.system.memory_total_bytes);
    let mut search = Search::new(footprint, suggested, ceiling_bytes, runs);
    let Some(limit_bytes) = fit::run_trials(&command, &mut search, runs, patience)? else {
        say(&format!(
            "tracer: the command fails even under {}, so it does not fail for lack of memory alone; \
             if it stalled, raise --timeout\n",
            size(ceiling_bytes)
        ));
        return Ok(NO_LIMIT_PASSES);
    };
    let least_bytes = suggested.max(limit_bytes + limit_bytes / 20).next_multiple_of(1 << 20);
    let headroom_limit_bytes = fit::cold::find(&command, &report, [least_bytes, ceiling_bytes], patience)
        .unwrap_or_else(|error| {
            log::warn!("the cold runs could not be made: {error:#}");
            None
        });
    let result = Fit {
        format: "tracer-fit",
        version: 1,
        command: report.command,
        limit_bytes,
        headroom_limit_bytes,
        runs,
        highest_failed_limit_bytes: search.highest_failure_bytes(),
        peak_footprint_bytes: footprint,
        suggested_limit_bytes: suggested,
    };
    // It is not wrapped at the terminal's width, because its lines are there to be pasted.
    let text =
        if json.as_ref().is_some_and(Destination::is_stdout) { String::new() } else { fit::result::render(&result) };
    let shown = print_verbatim(text);
    json.map(|file| file.write(|out| json::write(&result, out))).transpose()?;
    shown.map(|()| 0)
}
