//! The definitions of the metrics, for a terminal.

use super::text::table;
use crate::metric::Metric;

pub fn one(metric: Metric) -> String {
    let definition = metric.definition();
    let stacks = match metric {
        Metric::GrowthFootprint | Metric::RetainedFootprint => "The largest, in a phase's top_sites".to_owned(),
        _ if metric.has_stacks() => format!("Yes: --metric {metric}"),
        _ => "No".to_owned(),
    };
    let rows = [
        ["Counts", definition.counts],
        ["Leaves out", definition.leaves_out],
        ["Method", definition.method],
        ["Stacks", &stacks],
    ];
    format!("{metric}\n{}", table("<<", &rows.map(|row| row.map(String::from))))
}

pub fn all() -> String {
    let rows: Vec<_> =
        Metric::EVERY.iter().map(|metric| [metric.name(), metric.definition().counts].map(String::from)).collect();
    format!("Metrics; `tracer explain METRIC` says more about one\n{}", table("<<", &rows))
}
