//! How large the page of a profile with 100,000 stacks is, and how long headless Chromium takes to show it.

use anyhow::{Context, Result};

use super::Lab;
use super::table::{mebibytes, print_header, print_row};
use crate::shell;

pub fn run(lab: &Lab) -> Result<()> {
    lab.output("./tracer run --record many.tracer --html many.html -- ./many_stacks 100000")?;
    lab.output("./tracer report many.tracer --metric peak_heap --folded many.folded")?;
    let stacks = lab.output("wc -l < many.folded")?;
    let open = format!("node '{}' many.html", shell::root().join("tests/browser/open.mjs").display());
    let mut times = (0..lab.repeats).map(|_| Ok(lab.output(&open)?.trim().parse()?)).collect::<Result<Vec<u32>>>()?;
    times.sort_unstable();
    let median = times.get(times.len() / 2).context("there were no runs")?;
    let size = |name| lab.path(name).metadata().map(|found| mebibytes(found.len() as f64));
    print_header(&["Stacks", "Recording, MiB", "Page, MiB", "Opens in, ms"]);
    print_row(&[stacks.trim().to_owned(), size("many.tracer")?, size("many.html")?, median.to_string()]);
    Ok(())
}
