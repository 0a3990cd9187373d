//! What `tracer fit` says about each run, and about the limit that it has proved.

use serde::Serialize;

use super::trial::Outcome;
use crate::metric::size;
use crate::output::text::{ending, printable, table};

/// The result, which is also the JSON that `fit --json` writes.
#[derive(Serialize)]
pub struct Fit {
    pub format: &'static str,
    pub version: u32,
    pub command: Vec<String>,
    pub limit_bytes: u64,
    /// The runs in a row that passed under it.
    pub runs: u32,
    pub highest_failed_limit_bytes: Option<u64>,
    pub peak_footprint_bytes: u64,
    pub suggested_limit_bytes: u64,
}

pub fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Passed => "passed".to_owned(),
        Outcome::Killed => "killed by the kernel, out of memory".to_owned(),
        Outcome::Stalled => "stalled, and was stopped".to_owned(),
        Outcome::Failed { exit, last_words } if last_words.is_empty() => {
            format!("failed by itself: it {}", ending(*exit))
        }
        Outcome::Failed { exit, last_words } => {
            format!("failed by itself: it {}, saying: {}", ending(*exit), printable(last_words))
        }
    }
}

pub fn render(fit: &Fit) -> String {
    let (mebibytes, runs) = (fit.limit_bytes >> 20, fit.runs);
    let failure =
        fit.highest_failed_limit_bytes.map_or(String::new(), |bytes| format!(", and failed under {} MiB", bytes >> 20));
    let settings = [
        ["Docker".to_owned(), format!("--memory={mebibytes}m --memory-swap={mebibytes}m")],
        [
            "Kubernetes".to_owned(),
            format!("resources: {{requests: {{memory: {mebibytes}Mi}}, limits: {{memory: {mebibytes}Mi}}}}"),
        ],
        ["systemd".to_owned(), format!("MemoryMax={mebibytes}M MemorySwapMax=0")],
    ];
    format!(
        "The command passed {runs} of {runs} runs under {mebibytes} MiB without swap{failure}.\n\n{}\n\
         This limit has no headroom. Its peak_footprint was {}, and suggested_limit {}.\n",
        table("<<", &settings),
        size(fit.peak_footprint_bytes),
        size(fit.suggested_limit_bytes),
    )
}
