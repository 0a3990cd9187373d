//! The call sites that changed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Change, Programs, stable_name};
use crate::profile::{Findings, TopSite, View};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteChange {
    pub program: String,
    /// Innermost first, with the lines of the later run where it has the site.
    pub frames: Vec<String>,
    #[serde(flatten)]
    pub change: Change,
    /// False if a JSON report left smaller sites out, which may belong here. They count as 0.
    pub exact: bool,
}

/// One run's sites.
struct Listing {
    sites: Vec<TopSite>,
    /// The most that a site which is not listed can have.
    floor: u64,
}

impl Listing {
    fn of(run: Findings, view: View, most: usize) -> Option<Self> {
        let (total, listed) = (run.report.value(view.metric)?, run.report.top_sites.get(&view.metric)?);
        let sites = run.profile.map_or_else(|| listed.clone(), |profile| profile.top_sites(view, most));
        let rest = total.saturating_sub(sites.iter().map(|site| site.value).sum());
        Some(Self { floor: sites.last().map_or(0, |site| site.value).min(rest), sites })
    }
}

/// The sites whose part of a view changed, largest change first. Empty unless both runs have stacks for it.
///
/// A JSON report has only its top sites, under the blame that it was made with.
pub fn sites<'a>(before: impl Into<Findings<'a>>, after: impl Into<Findings<'a>>, view: View) -> Vec<SiteChange> {
    let (before, after) = (before.into(), after.into());
    // Many small sites can share one name. Were they summed on one side only, they would look like a change.
    let cut_at = |run: Findings| {
        let listing = Listing::of(run.profile.is_none().then_some(run)?, view, usize::MAX)?;
        (listing.floor > 0).then_some(listing.sites.len())
    };
    let most = cut_at(before).or(cut_at(after)).unwrap_or(usize::MAX);
    let (Some(old), Some(new)) = (Listing::of(before, view, most), Listing::of(after, view, most)) else {
        return Vec::new();
    };
    let programs = Programs::of(before.report, after.report);
    let mut matched = BTreeMap::<_, (&TopSite, Change)>::new();
    for (listing, is_later) in [(&new, true), (&old, false)] {
        for site in &listing.sites {
            let names: Vec<_> = site.frames.iter().map(|frame| stable_name(frame)).collect();
            let (_, change) =
                matched.entry((programs.later_name(&site.program), names)).or_insert((site, Change::default()));
            *(if is_later { &mut change.after } else { &mut change.before }) += site.value;
        }
    }
    let may_be_unchanged = |Change { before, after }| {
        before == after || (before == 0 && after <= old.floor) || (after == 0 && before <= new.floor)
    };
    let mut changes: Vec<_> = (matched.into_iter())
        .filter(|(_, (_, change))| !may_be_unchanged(*change))
        .map(|((program, _), (site, change))| SiteChange {
            program: program.to_owned(),
            frames: site.frames.clone(),
            change,
            exact: old.floor == 0 && new.floor == 0,
        })
        .collect();
    changes.sort_by_key(|site| Reverse(site.change.distance()));
    changes
}
