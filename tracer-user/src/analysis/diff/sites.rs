//! The call sites that changed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Change, Programs, lines, split_source, stable_name};
use crate::analysis::own::{Depth, Own};
use crate::profile::{Findings, Leaf, OwnCode, Report, TopSite, View};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteChange {
    pub program: String,
    /// Innermost first, with the lines of the later run where it has the site.
    pub frames: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<OwnCode>,
    #[serde(flatten)]
    pub change: Change,
    /// False if a JSON report left smaller sites out, which may belong here. They count as 0.
    pub exact: bool,
}

/// Which stacks count as one site.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    InnerFrames,
    /// Where both runs allow it.
    OwnLine,
}

/// One run's sites.
struct Listing {
    sites: Vec<TopSite>,
    /// The most that a site which is not listed can have.
    floor: u64,
}

impl Listing {
    fn of(run: Findings, view: View, grouping: Grouping, globs: &[String], most: usize) -> Option<Self> {
        let (total, listed) = (run.report.value(view.metric)?, run.report.top_sites.get(&view.metric)?);
        let sites = match (run.profile, grouping) {
            (Some(profile), Grouping::InnerFrames) => profile.top_sites(view, most),
            (Some(profile), Grouping::OwnLine) => Own::named(profile, globs).sites(view, Depth::WithCallers, most),
            (None, Grouping::InnerFrames) => listed.clone(),
            (None, Grouping::OwnLine) => run.report.own_stacks.get(&view.metric)?.clone(),
        };
        let rest = total.saturating_sub(sites.iter().map(|site| site.value).sum());
        Some(Self { floor: sites.last().map_or(0, |site| site.value).min(rest), sites })
    }
}

/// What names a site in any version of its program, and the lines that tell it from others with those names.
fn identify(site: &TopSite) -> (Vec<Cow<'_, str>>, Vec<u32>) {
    let Some(own) = &site.own else {
        return (site.frames.iter().map(|frame| stable_name(frame)).collect(), Vec::new());
    };
    let leaf =
        site.frames.first().and_then(|frame| Leaf::parse(frame)).map(|leaf| leaf.frame(None).name.to_string().into());
    let lines = own.frames.iter().filter_map(|frame| split_source(frame)).map(|(.., line)| line);
    (own.frames.iter().map(|frame| stable_name(frame)).chain(leaf).collect(), lines.collect())
}

/// The sites of one name in one run, by their lines: the largest, and their sum.
type Lines<'a> = BTreeMap<Vec<u32>, (&'a TopSite, u64)>;

fn changes_of<'a>([old, new]: &[Lines<'a>; 2]) -> Vec<(&'a TopSite, Change)> {
    let position = |numbers: &[u32]| numbers.iter().copied().fold(0, u32::wrapping_add);
    let [before, after] =
        [old, new].map(|lines| Vec::from_iter(lines.iter().map(|(numbers, &(_, value))| (position(numbers), value))));
    let mut changes = Vec::from_iter(new.values().map(|&(site, after)| (site, Change { before: 0, after })));
    for (&(site, before), later) in old.values().zip(lines::align(&before, &after)) {
        match later {
            Some(index) => changes[index].1.before = before,
            None => changes.push((site, Change { before, after: 0 })),
        }
    }
    changes
}

/// The sites whose part of a view changed, largest change first. Empty unless both runs have stacks for it.
///
/// A JSON report has only its top sites, under the blame that it was made with.
pub fn sites(before: Findings, after: Findings, view: View, grouping: Grouping) -> Vec<SiteChange> {
    let globs = &after.report.own_code;
    let is_listed = |report: &Report| report.own_stacks.contains_key(&view.metric) && report.own_code == *globs;
    let has_own = |run: Findings| run.profile.is_some() || is_listed(run.report);
    let grouping = if has_own(before) && has_own(after) { grouping } else { Grouping::InnerFrames };
    // Many small sites can share one name. Were they summed on one side only, they would look like a change.
    let cut_at = |run: Findings| {
        let listing = Listing::of(run.profile.is_none().then_some(run)?, view, grouping, globs, usize::MAX)?;
        (listing.floor > 0).then_some(listing.sites.len())
    };
    let most = cut_at(before).or(cut_at(after)).unwrap_or(usize::MAX);
    let [Some(old), Some(new)] = [before, after].map(|run| Listing::of(run, view, grouping, globs, most)) else {
        return Vec::new();
    };
    compare(&old, &new, &Programs::of(before.report, after.report))
}

/// The same for two lists of the largest rows, such as those of a phase in two runs.
pub fn listed_sites(rows: [&[TopSite]; 2], [before, after]: [&Report; 2]) -> Vec<SiteChange> {
    let [old, new] = rows.map(|rows| Listing { sites: rows.to_vec(), floor: 0 });
    compare(&old, &new, &Programs::of(before, after))
}

fn compare(old: &Listing, new: &Listing, programs: &Programs) -> Vec<SiteChange> {
    let mut named = BTreeMap::<_, [Lines; 2]>::new();
    for (side, listing) in [old, new].into_iter().enumerate() {
        for site in &listing.sites {
            let (names, line) = identify(site);
            named.entry((programs.later_name(&site.program), names)).or_default()[side]
                .entry(line)
                .or_insert((site, 0))
                .1 += site.value;
        }
    }
    let may_be_unchanged = |Change { before, after }| {
        before == after || (before == 0 && after <= old.floor) || (after == 0 && before <= new.floor)
    };
    let mut changes: Vec<_> = (named.values().flat_map(changes_of))
        .filter(|&(_, change)| !may_be_unchanged(change))
        .map(|(site, change)| SiteChange {
            program: programs.later_name(&site.program).to_owned(),
            frames: site.frames.clone(),
            own: site.own.clone(),
            change,
            exact: old.floor == 0 && new.floor == 0,
        })
        .collect();
    changes.sort_by_key(|site| Reverse(site.change.distance()));
    changes
}
