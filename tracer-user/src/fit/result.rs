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
    /// A higher one, under which a run with a cold page cache was not slowed down.
    pub headroom_limit_bytes: Option<u64>,
    /// The runs in a row that passed under `limit_bytes`.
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
    let roomy = match fit.headroom_limit_bytes {
        Some(bytes) => format!(
            "For a container, use {} MiB. The command kept its speed under that with a cold page cache.\n\n{}",
            bytes >> 20,
            settings(bytes >> 20)
        ),
        None => {
            "No limit near it let the command keep its speed with a cold page cache; the runs above show why.\n".into()
        }
    };
    format!(
        "The command passed {runs} of {runs} runs under {mebibytes} MiB without swap{failure}.\n\n{}\n\
         This limit has no headroom. Its peak_footprint was {}, and suggested_limit {}.\n{roomy}",
        settings(mebibytes),
        size(fit.peak_footprint_bytes),
        size(fit.suggested_limit_bytes),
    )
}

fn settings(mebibytes: u64) -> String {
    let rows = [
        ["Docker".to_owned(), format!("--memory={mebibytes}m --memory-swap={mebibytes}m")],
        [
            "Kubernetes".to_owned(),
            format!("resources: {{requests: {{memory: {mebibytes}Mi}}, limits: {{memory: {mebibytes}Mi}}}}"),
        ],
        ["systemd".to_owned(), format!("MemoryMax={mebibytes}M MemorySwapMax=0")],
    ];
    table("<<", &rows)
}
