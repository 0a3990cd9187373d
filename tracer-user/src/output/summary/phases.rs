//! The summary's phases, and its first table for a report that is of one moment.

use std::cmp::Reverse;

use super::NAME_LETTERS;
use super::sites::site_rows;
use crate::metric::{Metric, count, duration, size};
use crate::output::site_name::SiteName;
use crate::output::text::{moment, shorten, sum, table};
use crate::profile::{Phase, Report, phase};

/// A few are in the order of their starts. Of more, those that grew most are shown.
pub fn render(report: &Report, most: usize) -> String {
    if report.phases.is_empty() || report.focus.is_some() {
        return String::new();
    }
    let groups = phase::by_name(&report.phases);
    let mut shown =
        Vec::from_iter(groups.iter().map(|(_, runs)| (phase::largest(runs, Metric::GrowthFootprint), runs.len())));
    let title = if shown.len() > most {
        shown.sort_by_key(|(phase, _)| Reverse(phase.value(Metric::GrowthFootprint)));
        format!("The hungriest of {} phases", count(shown.len() as u64))
    } else {
        "Phases".to_owned()
    };
    let mut rows = vec![["growth", "retained", "peak", "wall", "phase", "what grew most"].map(String::from)];
    rows.extend(shown.into_iter().take(most).map(|(phase, runs)| row(phase, runs)));
    format!("{title}\n{}", table(">>>><<", &rows))
}

fn row(phase: &Phase, runs: usize) -> [String; 6] {
    let [growth, retained, peak] = [Metric::GrowthFootprint, Metric::RetainedFootprint, Metric::PeakFootprint]
        .map(|metric| phase.metrics[&metric].text());
    let wall = phase.end_ns.map_or("open".to_owned(), |end_ns| duration(end_ns - phase.start_ns));
    let runs = if runs > 1 { format!(" (largest of {})", count(runs as u64)) } else { String::new() };
    let site = phase.sites(Metric::GrowthFootprint).first();
    let site = site.and_then(|site| SiteName::of(&site.frames, site.own.as_ref()).chain.into_iter().next());
    let site = site.map(|frame| shorten(&frame, NAME_LETTERS / 2)).unwrap_or_default();
    [growth, retained, peak, wall, shorten(&phase.name, NAME_LETTERS) + &runs, site]
}

/// In place of the totals.
pub fn of_moment(report: &Report) -> Option<String> {
    let level = report.metrics[&Metric::PeakFootprint].text();
    let parts = sum(&report.footprint_parts(Metric::PeakFootprint));
    let mut rows = vec![["Held".to_owned(), level, moment(report)?], [String::new(), String::new(), parts]];
    for phase in &report.phases {
        let titles = [("Grew by", Metric::GrowthFootprint), ("Retained", Metric::RetainedFootprint)];
        rows.extend(
            titles.map(|(title, metric)| [title.to_owned(), phase.metrics[&metric].text(), metric.to_string()]),
        );
    }
    Some(table("<><", &rows))
}

/// For a report that is of one phase.
pub fn changes(report: &Report, most: usize) -> Vec<String> {
    let Some(phase) = report.focus.as_ref().and(report.phases.first()) else { return Vec::new() };
    let list = |(title, metric)| {
        let sites = phase.sites(metric).iter().take(most).flat_map(|site| {
            let name = SiteName::of(&site.frames, site.own.as_ref());
            site_rows(report, [format!("+{}", size(site.value)), String::new()], &site.program, &name)
        });
        let rows = Vec::from_iter(sites);
        (!rows.is_empty()).then(|| format!("{title}\n{}", table("><", &rows)))
    };
    let lists = [("What grew in the phase", Metric::GrowthFootprint), ("What it retained", Metric::RetainedFootprint)];
    lists.into_iter().filter_map(list).collect()
}
