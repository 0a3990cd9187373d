//! The flags that say what the heap probes may cost.

use anyhow::{Result, ensure};

use crate::capture::Options;
use crate::metric::parse_percentage;

const USUAL_SHARE: f64 = 0.1;

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct OverheadFlags {
    /// Keep the probes on the allocator, whatever they cost: exact heap figures, and the block that holds each byte
    #[arg(long, conflicts_with_all = ["no_heap", "max_overhead"])]
    heap: bool,
    /// Remove those probes once they take more than this share of the target's time. Without eBPF, only poll once stopping the target does [default: 10% with eBPF; `run` keeps them for any output but the summary and --html, for saved reports, for a heap --metric and for --blame allocation]
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    max_overhead: Option<f64>,
}

fn parse_share(text: &str) -> Result<f64> {
    let share = parse_percentage(text)? as f64 / 1e6;
    ensure!(share > 0.0, "any probe costs more than that; use --no-heap");
    ensure!(share <= 1.0, "it is a share of the target's time, so 100% is the most");
    Ok(share)
}

impl OverheadFlags {
    /// `needs_heap` says that another flag asks for what only the probes give.
    pub fn apply(&self, needs_heap: bool, options: Options) -> Options {
        let usual = (!self.heap && !needs_heap).then_some(USUAL_SHARE);
        let [max_overhead, max_stop_overhead] =
            [self.max_overhead.or(usual), self.max_overhead].map(|share| share.filter(|&share| share < 1.0));
        Options { max_overhead, max_stop_overhead, ..options }
    }
}
