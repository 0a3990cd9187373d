//! How large the page of a crowded profile is, and how long each browser takes to show it and to answer a click.

use anyhow::{Context, Result};

use super::measure::medians;
use super::table::{mebibytes, print_header, print_row};
use super::{Lab, Targets};
use crate::shell;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    lab.output(
        "./tracer run --json report.json --record many.tracer --html many.html -- ./many_stacks 100000 crowded",
    )?;
    lab.check_nothing_lost()?;
    let stacks = lab.printed("./tracer report many.tracer --metric peak_heap --folded - | wc -l")?;
    let report = lab.json("report.json")?;
    let count = |list| report[list].as_array().map(|all| all.len().to_string()).context("the report lacks a list");
    let size = |name| lab.path(name).metadata().map(|found| mebibytes(found.len() as f64));
    print_header(&["Stacks", "Processes", "Phases", "Recording, MiB", "Page, MiB"]);
    print_row(&[stacks.to_string(), count("processes")?, count("phases")?, size("many.tracer")?, size("many.html")?]);
    let script = shell::root().join("tests/browser/timing.mjs");
    for browser in ["chromium", "firefox"] {
        let time = |field: &u8| {
            lab.printed(&format!("BROWSER={browser} node '{}' many.html | cut -d' ' -f{field}", script.display()))
        };
        let [opening, click] = medians(lab.repeats, [1, 2], time)?;
        targets.at_most(&format!("The page opens in {browser}"), 2000.0, "ms", opening);
        targets.at_most(&format!("Its slowest click in {browser}"), 200.0, "ms", click);
    }
    Ok(())
}
