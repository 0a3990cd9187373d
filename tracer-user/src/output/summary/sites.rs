//! The summary's call sites: those that hold the memory, and those that keep growing.

use super::NAME_LETTERS;
use crate::analysis::own::{Depth, Own};
use crate::metric::{Metric, Unit, duration, size};
use crate::output::service::evidence;
use crate::output::site_name::SiteName;
use crate::output::text::{age, rate, shorten, table};
use crate::profile::{Blame, Findings, LISTED, Mode, Report, TopSite, View};

const SITE: &str = "site ← its callers";

/// `None` if there are no leaks.
pub fn leaks_title(report: &Report) -> Option<&'static str> {
    Some(match report.leaks.first()?.blame {
        Blame::Allocation => "What keeps growing, and may be a leak",
        Blame::Touch => "What keeps growing, and may be a leak (by first touch, sampled)",
    })
}

pub fn leaks(report: &Report, most: usize) -> String {
    let Some(title) = leaks_title(report) else { return String::new() };
    let mut rows = vec![["rate", "for", "holds", SITE].map(String::from)];
    for leak in report.leaks.iter().take(most) {
        let figures =
            [rate(leak.growth.bytes_per_second), age(leak.growth.age_ns), size(leak.live_bytes), String::new()];
        rows.extend(site_rows(report, figures, &leak.program, &SiteName::of(&leak.frames, leak.own.as_ref())));
        rows.extend(
            evidence(leak).into_iter().map(|line| [String::new(), String::new(), String::new(), format!(" {line}")]),
        );
    }
    format!("{title}\n{}", table(">>><", &rows))
}

/// In the report of an OOM kill.
pub fn gains(report: &Report, most: usize) -> String {
    let mut rows = Vec::new();
    let least = report.value(Metric::EndFootprint).unwrap_or(0) / 200;
    let grown = report.own_kill().and_then(|kill| kill.post_mortem.as_ref()).into_iter().flat_map(|it| &it.grown);
    for site in grown.take(most).filter(|site| site.value >= least) {
        let figures = [format!("+{}", size(site.value)), String::new()];
        rows.extend(site_rows(report, figures, &site.program, &SiteName::of(&site.frames, site.own.as_ref())));
    }
    if rows.is_empty() { String::new() } else { format!("What had been growing\n{}", table("><", &rows)) }
}

/// The largest sites of each metric that is shown.
pub struct Holders<'a> {
    report: &'a Report,
    lists: Vec<(Metric, Vec<TopSite>)>,
}

impl<'a> Holders<'a> {
    /// A service's present can be far from its peak, and then both matter.
    pub fn of(Findings { report, profile }: Findings<'a>, chosen: Option<Metric>) -> Self {
        let [peak, end] = [Metric::PeakFootprint, Metric::EndFootprint].map(|metric| report.value(metric).unwrap_or(0));
        let metrics = match (chosen, report.settings.mode) {
            (Some(metric), _) => vec![metric],
            _ if report.trigger.is_some() => vec![Metric::EndFootprint],
            (_, Mode::Attach) if end < peak - peak / 10 => vec![Metric::EndFootprint, Metric::PeakFootprint],
            _ => vec![Metric::PeakFootprint],
        };
        let list = |metric: Metric| {
            let view = View { metric, blame: report.settings.blame };
            let own = || Some(Own::of(profile.filter(|_| chosen.is_some())?).sites(view, Depth::Innermost, LISTED));
            let listed = report.own_sites.get(&metric).cloned().or_else(own);
            (metric, listed.or_else(|| report.top_sites.get(&metric).cloned()).unwrap_or_default())
        };
        Self { report, lists: metrics.into_iter().map(|metric| list(report.explaining(metric))).collect() }
    }

    pub fn render(&self, most: usize) -> String {
        let tables = self.lists.iter().filter_map(|(metric, sites)| holders(self.report, *metric, sites, most));
        Vec::from_iter(tables).join("\n")
    }
}

fn holders(report: &Report, metric: Metric, sites: &[TopSite], most: usize) -> Option<String> {
    let total = report.value(metric).filter(|_| !sites.is_empty())?;
    let (heading, requested) = match (metric.is_resident(), report.settings.blame) {
        (true, Blame::Allocation) if report.focus.is_none() => ("resident", "requested"),
        (true, _) => ("resident", ""),
        (false, _) => (if metric.unit() == Unit::Bytes { "size" } else { "count" }, ""),
    };
    let mut rows = vec![[heading, requested, SITE].map(String::from)];
    for site in sites.iter().take(most).filter(|site| site.value >= total / 200) {
        let figures =
            [metric.unit().format(site.value), site.requested_bytes.map(size).unwrap_or_default(), String::new()];
        rows.extend(site_rows(report, figures, &site.program, &SiteName::of(&site.frames, site.own.as_ref())));
    }
    Some(format!("{}\n{}", holders_title(report, metric), table(">><", &rows)))
}

fn holders_title(report: &Report, metric: Metric) -> String {
    let what = match metric {
        Metric::PeakFootprint | Metric::EndFootprint => "the footprint",
        Metric::PeakAnon | Metric::EndAnon => "the anonymous memory",
        Metric::PeakRss | Metric::EndRss => "the resident memory",
        _ => return format!("The sites of {metric}, which is {}", report.metrics[&metric].text()),
    };
    let moment = match report.trigger {
        _ if report.focus.is_some() => "at that moment",
        _ if metric.is_peak() => "at its peak",
        Some(_) => "at this moment",
        None => "at the end",
    };
    match (report.settings.blame, report.probes.removed_at_ns) {
        (_, Some(at_ns)) if report.metrics[&metric].at_ns.is_some_and(|peak_ns| peak_ns < at_ns) => {
            format!("What holds {what} {moment}")
        }
        (_, Some(at_ns)) => {
            format!("What holds {what} {moment} (by allocation until {}, then by touch)", duration(at_ns))
        }
        (Blame::Allocation, None) => format!("What holds {what} {moment}"),
        (Blame::Touch, None) => {
            let better = if report.settings.heap { "--blame allocation" } else { "--heap" };
            format!("What first touched {what} {moment} (sampled; {better} shows what holds it)")
        }
    }
}

/// The row with the first frame in its last cell. Below it comes what is beneath that frame, or else its callers.
pub fn site_rows<const N: usize>(
    report: &Report,
    mut row: [String; N],
    program: &str,
    name: &SiteName,
) -> Vec<[String; N]> {
    let mut chain = name.chain.iter().map(|frame| shorten(frame, NAME_LETTERS));
    let program = if report.has_several_programs() { format!("{program}: ") } else { String::new() };
    row[N - 1] = program + &chain.next().unwrap_or_default();
    let mut below: [String; N] = std::array::from_fn(|_| String::new());
    let letters = NAME_LETTERS / name.beneath.len().max(1);
    below[N - 1] = name.beneath.iter().map(|frame| format!(" → {}", shorten(frame, letters))).collect();
    let callers = if name.beneath.is_empty() { &mut below[N - 1] } else { &mut row[N - 1] };
    for frame in chain {
        if !callers.is_empty() && callers.len() + frame.len() > NAME_LETTERS {
            break;
        }
        *callers += &format!(" ← {frame}");
    }
    [row, below].into_iter().filter(|row| !row[N - 1].is_empty()).collect()
}
