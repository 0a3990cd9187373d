//! What many forks of a large parent cost the job, and tracer.

use std::time::Duration;

use anyhow::Result;

use super::measure::{cost, medians};
use super::memory::Watched;
use super::table::{mebibytes, print_header, print_row};
use super::{Lab, Targets};

const JOB: &str = "./forks 1000";
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let mut peak_bytes = 0.0_f64;
    let [native, traced] = medians(lab.repeats, [None, Some(Watched::Tool)], |&watched| {
        let line = watched.map_or(JOB.to_owned(), |_| format!("./tracer run --json report.json -- {JOB}"));
        let cost = cost(lab, &line, TIME_LIMIT, watched)?;
        peak_bytes = peak_bytes.max(cost.peak_bytes);
        watched.map_or(Ok(()), |_| lab.check_nothing_lost()).map(|()| cost.seconds)
    })?;
    print_header(&["Job", "native", "tracer", "tracer's peak, MiB"]);
    let (seconds, factor) = (format!("{native:.1} s"), format!("{:.2} ×", traced / native));
    print_row(&["1,000 live forks of a 2 GiB parent", &seconds, &factor, &mebibytes(peak_bytes)]);
    targets.at_most("1,000 forks of a 2 GiB parent", 1.1, "× native", traced / native);
    targets.at_most("tracer's own peak on those forks", 100.0, "MiB", peak_bytes / f64::from(1 << 20));
    Ok(())
}
