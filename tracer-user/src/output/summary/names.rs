//! The line that says how to get the names that the summary's sites lack.

use crate::output::text::printable;
use crate::profile::{Offset, Report};

/// It is about the largest site whose own code has no name. A program that is installed under `/usr` does not count as
/// own code, so where no site has any, it is about the program itself.
pub fn advice(report: &Report) -> Option<String> {
    let total = report.value(report.shown_metric())?;
    let sites = report.own_sites.get(&report.shown_metric())?.iter().filter(|site| site.value >= total / 100);
    let mut own = sites.clone().filter_map(|site| site.own.as_ref()?.frames.first()).peekable();
    let Offset { module, build_id, .. } = match own.peek() {
        Some(_) => own.find_map(|frame| Offset::parse(frame))?,
        None => {
            let largest = sites.clone().next()?;
            largest.frames.iter().filter_map(|frame| Offset::parse(frame)).find(|it| it.module == largest.program)?
        }
    };
    let fix = match build_id {
        Some(_) => "trace with --record and run `tracer report --debug-dir DIR`, or set DEBUGINFOD_URLS",
        None => "trace a build that is not stripped: this one has no build id to find them by",
    };
    Some(printable(&format!("{module} is stripped. For its names, {fix}.")))
}
