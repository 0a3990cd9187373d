//! The summary's call sites: those that hold the memory, and those that keep growing.

use super::NAME_LETTERS;
use crate::metric::{Metric, duration, size};
use crate::output::site_name::SiteName;
use crate::output::text::{age, rate, shorten, table};
use crate::profile::{Blame, Mode, Report};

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
    }
    format!("{title}\n{}", table(">>><", &rows))
}

/// A service's present can be far from its peak, and then both matter.
pub fn holders(report: &Report, most: usize) -> String {
    let [peak, end] = [Metric::PeakFootprint, Metric::EndFootprint].map(|metric| report.value(metric).unwrap_or(0));
    let at_end = |moment| holders_of(report, Metric::EndFootprint, moment, most);
    let at_peak = || holders_of(report, Metric::PeakFootprint, "at its peak", most);
    match report.settings.mode {
        _ if report.trigger.is_some() => at_end("at this moment"),
        Mode::Attach if end < peak - peak / 10 => [at_end("at the end"), at_peak()].join("\n").trim_start().to_owned(),
        Mode::Attach | Mode::Run => at_peak(),
    }
}

fn holders_of(report: &Report, metric: Metric, moment: &str, most: usize) -> String {
    let metric = report.explaining(metric);
    let sites = report.own_sites.get(&metric).or(report.top_sites.get(&metric)).filter(|sites| !sites.is_empty());
    let Some((sites, total)) = sites.zip(report.value(metric)) else { return String::new() };
    let what = if metric.is_footprint() { "the footprint" } else { "the anonymous memory" };
    let title = match (report.settings.blame, report.probes.removed_at_ns) {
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
    };
    let requested = if report.settings.blame == Blame::Allocation { "requested" } else { "" };
    let mut rows = vec![["resident", requested, SITE].map(String::from)];
    for site in sites.iter().take(most).filter(|site| site.value >= total / 200) {
        let figures = [size(site.value), site.requested_bytes.map(size).unwrap_or_default(), String::new()];
        rows.extend(site_rows(report, figures, &site.program, &SiteName::of(&site.frames, site.own.as_ref())));
    }
    format!("{title}\n{}", table(">><", &rows))
}

/// The row with the first frame in its last cell. Below it comes what is beneath that frame, or else its callers.
fn site_rows<const N: usize>(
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
