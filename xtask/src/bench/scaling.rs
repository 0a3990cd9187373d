//! How the whole command's time and tracer's own memory grow with ten times the work.

use std::time::Duration;

use anyhow::{Context, Result};

use super::measure::{cost, medians};
use super::memory::Watched;
use super::table::{MIB, mebibytes, print_header, print_row};
use super::{Lab, Targets};

/// What grows, the command that takes its count, and the smaller count.
const DIMENSIONS: [(&str, &str, u32); 4] = [
    ("live blocks", "./unit_cost blocks", 200_000),
    ("resident pages", "./unit_cost pages", 500_000),
    ("stacks", "./many_stacks", 20_000),
    ("processes", "sh processes.sh", 300),
];
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    print_header(&["Growing", "Count", "Seconds", "tracer's peak, MiB", "For each one more"]);
    for (name, job, few) in DIMENSIONS {
        let (many, mut bytes, mut lost) = (few * 10, [0.0_f64; 2], 0.0_f64);
        let seconds = medians(lab.repeats, [(0, few), (1, many)], |&(size, count)| {
            let line = format!("./tracer run --json report.json -- {job} {count}");
            let cost = cost(lab, &line, TIME_LIMIT, Some(Watched::Tool))?;
            bytes[size] = bytes[size].max(cost.peak_bytes);
            lost = lost.max(lab.json("report.json")?["lost_events"].as_f64().context("the report has no count")?);
            Ok(cost.seconds)
        })?;
        let each = |[small, large]: [f64; 2]| (large - small) / f64::from(many - few);
        print_row(&[
            name,
            &format!("{few} → {many}"),
            &format!("{:.2} → {:.2}", seconds[0], seconds[1]),
            &bytes.map(mebibytes).join(" → "),
            &format!("{:.2} µs, {:.0} bytes", each(seconds) * 1e6, each(bytes)),
        ]);
        targets.at_most(&format!("Time at ten times the {name}"), 10.0, "×", seconds[1] / seconds[0]);
        targets.at_most(&format!("Memory at ten times the {name}"), 10.0, "×", bytes[1] / bytes[0]);
        targets.at_most(&format!("Lost with {many} {name}"), 0.0, "events", lost);
        if name == "stacks" {
            targets.at_most(&format!("tracer's own peak with {many} stacks"), 80.0, "MiB", bytes[1] / MIB);
        }
    }
    Ok(())
}
