//! Giving a finished profile better names, and making its report follow them.

use rustc_hash::FxHashMap;

use super::own::{self, Own};
use crate::metric::Metric;
use crate::profile::{Blame, Place, Profile, Report, TopSite, View};
use crate::symbolize::Renamed;

pub fn apply(profile: &mut Profile, Renamed { calls, stacks }: Renamed) {
    let (of_leaks, of_rows) = sites_of_rows(profile);
    profile.calls = calls;
    profile.sites.iter_mut().zip(stacks).for_each(|(site, stack)| site.stack = stack);

    let (own, place_of) = (Own::of(profile), profile.places());
    let name = |index: Option<usize>| {
        let site = &profile.sites[index?];
        Some((profile.frame_names(place_of(site)), own.code(&[(site, 1)])))
    };
    let [of_leaks, of_rows] = [of_leaks, of_rows].map(|sites| Vec::from_iter(sites.into_iter().map(name)));
    drop((own, place_of));
    for (leak, name) in profile.report.leaks.iter_mut().zip(of_leaks) {
        name.into_iter().for_each(|name| (leak.frames, leak.own) = name);
    }
    for (row, name) in rows(&mut profile.report).zip(of_rows) {
        name.into_iter().for_each(|name| (row.frames, row.own) = name);
    }
    profile.list_top_sites(profile.report.top_sites.keys().copied().collect());
    own::list(profile);
}

/// The rows, besides the leaks, that cannot be listed again: a recording lacks the figures behind them.
fn rows(report: &mut Report) -> impl Iterator<Item = &mut TopSite> {
    let post_mortems = report.oom_kills.iter_mut().flat_map(|kill| &mut kill.post_mortem);
    let pins = report.leaks.iter_mut().flat_map(|leak| &mut leak.pinned_by);
    post_mortems.flat_map(|it| it.held.iter_mut().chain(&mut it.grown)).chain(pins)
}

/// The index of a site for each leak, and for each of the [`rows`]. They have only their innermost frames' names, which
/// several sites can share. A leak then takes the one that has grown most, and a row the largest.
fn sites_of_rows(profile: &mut Profile) -> (Vec<Option<usize>>, Vec<Option<usize>>) {
    let rows = Vec::from_iter(rows(&mut profile.report).map(|row| (row.program.clone(), row.frames.clone())));
    let Profile { report, sites, course, trends, .. } = &*profile;
    if rows.is_empty() && report.leaks.is_empty() {
        return Default::default();
    }
    let (place_of, mut by_place) = (profile.places(), FxHashMap::<Place, Vec<usize>>::default());
    sites.iter().enumerate().for_each(|(index, site)| by_place.entry(place_of(site)).or_default().push(index));
    let mut by_names = FxHashMap::<_, Vec<usize>>::default();
    for (place, indices) in by_place {
        by_names.entry((place.program.to_owned(), profile.frame_names(place))).or_default().extend(indices);
    }
    let value = |index: usize, metric, blame: Blame| sites[index].value(View { metric, blame });
    let rates = FxHashMap::from_iter(trends.iter().map(|trend| ((trend.site, trend.blame), trend.rate())));
    let of_leaks = report.leaks.iter().map(|leak| {
        let since_ns = report.value(Metric::WallTime).unwrap_or(0).saturating_sub(leak.growth.age_ns);
        let then = course.stretches.iter().rfind(|stretch| stretch.start_ns <= since_ns);
        let parts = then.into_iter().flat_map(|stretch| &stretch.highest.sites);
        let earlier = FxHashMap::from_iter(parts.map(|part| (part.site(), part.bytes(leak.blame))));
        let growth = |&index: &usize| {
            let now = value(index, report.explaining(Metric::EndFootprint), leak.blame);
            (rates.get(&(index, leak.blame)), now.saturating_sub(*earlier.get(&index).unwrap_or(&0)))
        };
        by_names.get(&(leak.program.clone(), leak.frames.clone()))?.iter().copied().max_by_key(growth)
    });
    let metrics = [Metric::PeakFootprint, Metric::EndFootprint].map(|metric| report.explaining(metric));
    let size = |&index: &usize| metrics.map(|metric| value(index, metric, report.settings.blame)).into_iter().max();
    (of_leaks.collect(), rows.iter().map(|row| by_names.get(row)?.iter().copied().max_by_key(size)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{OomKill, PostMortem, Stored};

    #[test]
    fn leaks_and_post_mortems_follow_the_new_names() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/version-1-service.tracer");
        let mut profile = Stored::read(path.as_ref()).unwrap().profile().unwrap().clone();
        let held = profile.top_sites(View { metric: Metric::EndAnon, blame: profile.report.settings.blame }, 3);
        let post_mortem = Some(PostMortem { grown: held.clone(), held });
        profile.report.oom_kills.push(OomKill { post_mortem, ..OomKill::default() });
        let innermost = |report: &mut Report| {
            let leaks = Vec::from_iter(report.leaks.iter().map(|leak| leak.frames[0].clone()));
            [leaks, rows(report).map(|row| row.frames[0].clone()).collect()]
        };
        let before = innermost(&mut profile.report);
        assert!(before.iter().all(|names| !names.is_empty()));
        let (mut calls, stacks) = (profile.calls.clone(), profile.sites.iter().map(|site| site.stack).collect());
        calls.frames.iter_mut().for_each(|frame| frame.name = format!("new {}", frame.name).into());
        apply(&mut profile, Renamed { calls, stacks });
        let expected = before.map(|names| Vec::from_iter(names.iter().map(|name| format!("new {name}"))));
        assert_eq!(innermost(&mut profile.report), expected);
    }
}
