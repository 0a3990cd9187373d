//! The sentences at the top of the page.

use crate::metric::{Metric, duration, size};
use crate::output::service;
use crate::output::text::{moment, printable, sum};
use crate::profile::{Mode, Report, Trigger};

/// The headline, and how the trace went.
pub fn opening(report: &Report) -> (String, String) {
    let [peak, limit, held, wall] =
        [Metric::PeakFootprint, Metric::SuggestedLimit, Metric::EndFootprint, Metric::WallTime]
            .map(|metric| report.metrics[&metric].text());
    if let Some(moment) = moment(report) {
        return (printable(&format!("It held {peak} {moment}.")), format!("The whole trace took {wall}."));
    }
    let at = duration(report.metrics[&Metric::PeakFootprint].at_ns.unwrap_or(0));
    let parts = sum(&report.footprint_parts(Metric::PeakFootprint));
    let wall = if report.settings.mode == Mode::Attach { format!("tracer had been attached for {wall}") } else { wall };
    let course = printable(&format!("It peaked at {at} with {parts}, and {} after {wall}.", service::outcome(report)));
    let moment = match report.trigger {
        Some(Trigger::Request) => "when this report was asked for",
        Some(Trigger::Threshold) => "when it passed the threshold",
        Some(Trigger::OomKill) => "when the OOM killer struck",
        None => {
            let needs = if report.exit.oom_killed { "needs at least" } else { "needs" };
            let (advice, note) = match report.why_no_safe_limit() {
                Some(reason) => (
                    "No safe limit is known".to_owned(),
                    format!("No limit follows from this run: {}", printable(reason)),
                ),
                None => (
                    format!(
                        "A safe limit is {limit}{}",
                        report.exit.doubt().map_or(String::new(), |it| format!(", but {it}"))
                    ),
                    "The limit is for a container without swap".to_owned(),
                ),
            };
            let files =
                report.need_with_earlier_files().map(|bytes| format!(", and {} with older memory files", size(bytes)));
            return (
                format!("This job {needs} {peak}{}. {advice}.", files.unwrap_or_default()),
                format!("{course} {note}."),
            );
        }
    };
    (format!("It held {held} {moment}."), course)
}

pub fn cgroup_line(report: &Report) -> Option<String> {
    let cgroup = report.cgroup.as_ref()?;
    let limit = cgroup.limit_bytes.map_or("It has no limit".to_owned(), |bytes| {
        format!("Its limit is {}: {}", size(bytes), service::closeness(cgroup, bytes))
    });
    let shown =
        service::working_set(cgroup).map(|[all, parts]| format!(" docker stats and kubectl top show {all}: {parts}."));
    let shown = shown.unwrap_or_default();
    Some(format!("Its cgroup used {}: {}.{shown} {limit}.", service::usage(cgroup), service::usage_parts(cgroup)))
}
