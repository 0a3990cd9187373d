//! The summary's call sites: those that hold the memory, and those that keep growing.

use super::{NAME_LETTERS, TOP};
use crate::metric::{Metric, size};
use crate::output::text::{age, rate, shorten, table, without_build_id};
use crate::profile::{Blame, Mode, Report};

/// `None` if there are no leaks.
pub fn leaks_title(report: &Report) -> Option<&'static str> {
    Some(match report.leaks.first()?.blame {
        Blame::Allocation => "What keeps growing, and may be a leak",
        Blame::Touch => "What keeps growing, and may be a leak (by first touch, sampled)",
    })
}

pub fn leaks(report: &Report) -> String {
    let Some(title) = leaks_title(report) else { return String::new() };
    let mut rows = vec![["rate", "for", "holds", "site, innermost call first"].map(String::from)];
    for leak in report.leaks.iter().take(TOP) {
        let figures =
            [rate(leak.growth.bytes_per_second), age(leak.growth.age_ns), size(leak.live_bytes), String::new()];
        rows.extend(site_rows(report, figures, &leak.program, &leak.frames));
    }
    format!("{title}\n{}", table(">>><", &rows))
}

/// A service's present can be far from its peak, and then both matter.
pub fn holders(report: &Report) -> Vec<String> {
    let [peak, end] = [Metric::PeakAnon, Metric::EndAnon].map(|metric| report.value(metric).unwrap_or(0));
    let at_peak = || holders_of(report, Metric::PeakAnon, "at its peak");
    match report.settings.mode {
        _ if report.trigger.is_some() => vec![holders_of(report, Metric::EndAnon, "at this moment")],
        Mode::Attach if end < peak - peak / 10 => vec![holders_of(report, Metric::EndAnon, "at the end"), at_peak()],
        Mode::Attach | Mode::Run => vec![at_peak()],
    }
}

fn holders_of(report: &Report, metric: Metric, moment: &str) -> String {
    let Some((sites, total)) =
        report.top_sites.get(&metric).filter(|sites| !sites.is_empty()).zip(report.value(metric))
    else {
        return String::new();
    };
    let (title, requested) = match report.settings.blame {
        Blame::Allocation => (format!("What holds the anonymous memory {moment}"), "requested"),
        Blame::Touch => {
            (format!("What first touched the anonymous memory {moment} (sampled; not always what holds it)"), "")
        }
    };
    let mut rows = vec![["resident", requested, "site, innermost call first"].map(String::from)];
    for site in sites.iter().take(TOP).filter(|site| site.value >= total / 200) {
        let figures = [size(site.value), site.requested_bytes.map(size).unwrap_or_default(), String::new()];
        rows.extend(site_rows(report, figures, &site.program, &site.frames));
    }
    format!("{title}\n{}", table(">><", &rows))
}

/// The row with the innermost frame in its last cell, and below it as many callers as fit on a line.
fn site_rows<const N: usize>(
    report: &Report,
    mut row: [String; N],
    program: &str,
    frames: &[String],
) -> Vec<[String; N]> {
    let mut frames = frames.iter().map(|frame| shorten(without_build_id(frame), NAME_LETTERS));
    let program = if report.has_several_programs() { format!("{program}: ") } else { String::new() };
    row[N - 1] = program + &frames.next().unwrap_or_default();
    let mut below: [String; N] = std::array::from_fn(|_| String::new());
    let callers = &mut below[N - 1];
    for frame in frames {
        if !callers.is_empty() && callers.len() + frame.len() > NAME_LETTERS {
            break;
        }
        *callers += &format!(" ← {frame}");
    }
    [row, below].into_iter().filter(|row| !row[N - 1].is_empty()).collect()
}
