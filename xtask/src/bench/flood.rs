//! Whether the collector keeps up with programs that do nothing but allocate.

use anyhow::{Context, Result};

use super::measure::median;
use super::table::{print_header, print_row};
use super::{Lab, Targets};

const FLOODS: [(&str, &str); 2] =
    [("One thread, freeing at once", "./storm heap"), ("Two threads, 20,000 live blocks", "./threads 2")];

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    print_header(&["Flood", "Million events for each second of tracer's CPU time", "Events lost"]);
    for (name, job) in FLOODS {
        let floods = (0..lab.repeats).map(|_| flood(lab, job)).collect::<Result<Vec<_>>>()?;
        let (rates, losses): (Vec<_>, Vec<_>) = floods.into_iter().unzip();
        let (rate, lost) = (median(&rates) / 1e6, losses.iter().sum::<f64>());
        print_row(&[name, &format!("{rate:.1}"), &lost.to_string()]);
        targets.at_least(&format!("The collector: {}", name.to_lowercase()), 5.0, "million events a second", rate);
        targets.add(&format!("Lost events: {}", name.to_lowercase()), "0", &lost.to_string(), lost == 0.0);
    }
    Ok(())
}

/// The events taken for each second of CPU time, and the events lost.
///
/// The command reads the CPU time of all of tracer's threads around the flood, which leaves out start and report.
fn flood(lab: &Lab, job: &str) -> Result<(f64, f64)> {
    let read_ticks = "sleep 0.2; cut -d \" \" -f 14,15 /proc/$PPID/stat";
    let line = format!("./tracer run --json report.json -- sh -ec '{read_ticks}; {job}; {read_ticks}'");
    let ticks = lab.output(&line)?.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let (before, after) = ticks.split_at(ticks.len() / 2);
    let seconds = (after.iter().sum::<f64>() - before.iter().sum::<f64>()) / procfs::ticks_per_second() as f64;
    let report = lab.json("report.json")?;
    let allocations = report["metrics"]["heap_allocations"]["value"].as_f64().context("the heap was not traced")?;
    // Each allocation has its free, but for the few blocks that are live at the end.
    Ok((2.0 * allocations / seconds, report["lost_events"].as_f64().context("the report counts no losses")?))
}
