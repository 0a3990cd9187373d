//! The gate's figures for services that chart them over time.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use serde_json::{Value, json};

use super::wording;
use crate::analysis::gate::{Check, Subject, Verdict};
use crate::metric::Quality;
use crate::output::text::printable;

/// The longest name of a benchmark that Bencher takes.
const NAME_BYTES: usize = 1024;

/// A longer name gives up its middle for a checksum of the whole, so that it still has a chart of its own.
fn fitted(name: String) -> String {
    if name.len() <= NAME_BYTES {
        return name;
    }
    let middle = format!("…{:08x}…", crc32fast::hash(name.as_bytes()));
    let kept = (NAME_BYTES - middle.len()) / 2;
    [&name[..name.floor_char_boundary(kept)], &middle, &name[name.ceil_char_boundary(name.len() - kept)..]].concat()
}

/// A lower bound, or a run that failed halfway, would look like an improvement on a chart.
fn figures<'a>(verdict: &'a Verdict, name: &str) -> BTreeMap<(String, &'static str), &'a Check> {
    let succeeded = wording::command_failure(verdict).is_none();
    let entry = |check: &'a Check| {
        let benchmark = match &check.limit.subject {
            Subject::Tree => name.to_owned(),
            subject => format!("{name}: {subject}"),
        };
        ((fitted(printable(&benchmark)), check.limit.metric.name()), check)
    };
    verdict.checks.iter().filter(|check| succeeded && check.measured.quality < Quality::Incomplete).map(entry).collect()
}

/// The Bencher Metric Format, in its first shape.
pub fn write_bencher(verdict: &Verdict, name: &str, out: &mut dyn Write) -> Result<()> {
    let mut all = json!({});
    for ((benchmark, metric), check) in figures(verdict, name) {
        let measure = &mut all[benchmark][metric];
        measure["value"] = json!(check.measured.value);
        if let Some((lowest, highest)) = check.spread() {
            (measure["lower_value"], measure["upper_value"]) = (json!(lowest), json!(highest));
        }
    }
    writeln!(out, "{all:#}")
}

/// For github-action-benchmark's `customSmallerIsBetter`.
pub fn write_github(verdict: &Verdict, name: &str, out: &mut dyn Write) -> Result<()> {
    let entry = |((benchmark, metric), check): ((String, &str), &Check)| {
        let (name, measured) = (format!("{benchmark}: {metric}"), &check.measured);
        let mut entry = json!({"name": name, "unit": measured.unit, "value": measured.value});
        entry["extra"] = json!(printable(&wording::sentence(check)));
        if let Some((lowest, highest)) = check.spread() {
            entry["range"] = json!(format!("{lowest} to {highest}"));
        }
        entry
    };
    writeln!(out, "{:#}", figures(verdict, name).into_iter().map(entry).collect::<Value>())
}
