//! Sites as people look for them: under the innermost frame of their own code.

mod guess;
mod phases;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub use self::guess::are_own;
use crate::metric::Metric;
use crate::profile::{
    FRAMES, Frame, LISTED, Leaf, Leak, NodeId, OwnCode, Place, PostMortem, Profile, Site, TopSite, Trend, View,
};

/// How many sites are named as the cause of a kill, or of slack.
const FOREMOST: usize = 5;

/// What the stacks of one row have in common. Each kind of memory has rows of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Heading<'a> {
    Own { program: &'a str, frames: [Option<u32>; FRAMES], leaf: Option<Leaf> },
    Library(Place<'a>),
}

/// Which own frames the stacks of one row have in common.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Innermost,
    /// A change under a helper is then told by who called it.
    WithCallers,
}

pub struct Own<'a> {
    profile: &'a Profile,
    /// For each stack, its part up to its innermost frame of own code.
    heads: Vec<Option<NodeId>>,
    place_of: Box<dyn Fn(&Site) -> Place<'a> + 'a>,
}

impl<'a> Own<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self::named(profile, &profile.report.own_code)
    }

    pub fn named(profile: &'a Profile, globs: &[String]) -> Self {
        let are_own = guess::are_own(&profile.calls.frames, globs);
        let mut heads: Vec<Option<NodeId>> = Vec::with_capacity(profile.calls.nodes.len());
        for (node, id) in profile.calls.nodes.iter().zip((0..).map(NodeId)) {
            heads.push(if are_own[node.1 as usize] {
                Some(id)
            } else {
                node.0.and_then(|caller| heads[caller.0 as usize])
            });
        }
        Self { profile, heads, place_of: Box::new(profile.places()) }
    }

    fn head(&self, site: &Site) -> Option<NodeId> {
        self.heads[site.stack.0 as usize]
    }

    /// The next frame of own code, outwards.
    fn caller(&self, node: NodeId) -> Option<NodeId> {
        self.heads[self.profile.calls.caller(node)?.0 as usize]
    }

    fn frame_index(&self, node: NodeId) -> u32 {
        self.profile.calls.nodes[node.0 as usize].1
    }

    /// Largest first, each with the largest of its stacks.
    pub fn rows(&self, view: View, depth: Depth, most: usize) -> Vec<(TopSite, &'a Site)> {
        self.group(self.profile.parts(view), |site| site.requested(view), depth, most)
    }

    /// The rows of some sites, given by their indices, with weights of their own.
    fn weighed(&self, parts: impl Iterator<Item = (usize, u64)>) -> Vec<TopSite> {
        let parts = parts.map(|(index, bytes)| (&self.profile.sites[index], bytes));
        self.group(parts, |_| None, Depth::Innermost, FOREMOST).into_iter().map(|(row, _)| row).collect()
    }

    fn group(
        &self,
        parts: impl Iterator<Item = (&'a Site, u64)>,
        requested: impl Fn(&Site) -> Option<u64>,
        depth: Depth,
        most: usize,
    ) -> Vec<(TopSite, &'a Site)> {
        let (profile, place_of) = (self.profile, &self.place_of);
        let mut rows = FxHashMap::<Heading, Vec<(&Site, u64)>>::default();
        for (site, value) in parts {
            let leaf = Leaf::parse(&profile.calls.frame(site.stack).name);
            let own = |head| {
                let chain = std::iter::successors(Some(head), |&node| {
                    self.caller(node).filter(|_| depth == Depth::WithCallers)
                });
                let mut frames = chain.map(|node| self.frame_index(node));
                Heading::Own { program: profile.program(site), frames: std::array::from_fn(|_| frames.next()), leaf }
            };
            rows.entry(self.head(site).map_or_else(|| Heading::Library(place_of(site)), own))
                .or_default()
                .push((site, value));
        }
        let mut rows = Vec::from_iter(rows.into_iter().map(|(heading, sites)| (Reverse(sum(&sites)), heading, sites)));
        rows.sort_unstable_by_key(|&(value, heading, _)| (value, heading));
        let row = |(Reverse(value), _, mut sites): (Reverse<u64>, _, Vec<(&'a Site, u64)>)| {
            sites.sort_by_key(|&(_, value)| Reverse(value));
            let (largest, requested) = (sites[0].0, sites.iter().filter_map(|(site, _)| requested(site)).sum());
            let (program, frames) = (profile.program(largest).to_owned(), profile.frame_names(place_of(largest)));
            let requested_bytes = Some(requested).filter(|&bytes| bytes > 0);
            (TopSite { value, requested_bytes, program, frames, own: self.code(&sites) }, largest)
        };
        rows.into_iter().take(most).map(row).collect()
    }

    pub fn sites(&self, view: View, depth: Depth, most: usize) -> Vec<TopSite> {
        self.rows(view, depth, most).into_iter().map(|(row, _)| row).collect()
    }

    /// Of weighted sites with the same innermost own frame. The first stands for all in its call.
    pub fn code(&self, sites: &[(&Site, u64)]) -> Option<OwnCode> {
        let (calls, &(first, _)) = (&self.profile.calls, sites.first()?);
        let mut code = OwnCode { frames: Vec::new(), main_caller: None, call: self.call(first, self.head(first)?) };
        let mut nodes = Vec::from_iter(sites.iter().map(|&(site, value)| (self.head(site), value)));
        while code.frames.len() < FRAMES {
            let mut shares = FxHashMap::<_, u64>::default();
            for &(node, value) in &nodes {
                *shares.entry(node.map(|node| self.frame_index(node))).or_default() += value;
            }
            let Some((&Some(frame), &share)) = shares.iter().max_by_key(|&(frame, share)| (share, frame)) else {
                break;
            };
            let name = calls.frames[frame as usize].to_string();
            if shares.len() > 1 {
                code.main_caller = (share >= sum(sites).div_ceil(2)).then_some(name);
                break;
            }
            code.frames.push(name);
            nodes.iter_mut().for_each(|(node, _)| *node = node.and_then(|node| self.caller(node)));
        }
        Some(code)
    }

    fn call(&self, site: &Site, head: NodeId) -> Option<String> {
        let calls = &self.profile.calls;
        let inner =
            std::iter::successors(Some(site.stack), |&node| calls.caller(node)).take_while(|&node| node != head);
        let mut beneath =
            Vec::from_iter(inner.map(|node| calls.frame(node)).filter(|it| Leaf::parse(&it.name).is_none()));
        beneath.reverse();
        // The interpreter's own helpers, such as the one that runs an import, say less than the function that they reach.
        let first = beneath.iter().find(|frame| frame.is_interpreted()).or(beneath.first())?;
        let is_import = first.source.as_ref().is_some_and(|(path, _)| path.contains("importlib"));
        Some(if is_import {
            imported(&beneath).map_or("import".to_owned(), |name| format!("import {name}"))
        } else {
            first.to_string()
        })
    }
}

fn sum(sites: &[(&Site, u64)]) -> u64 {
    sites.iter().map(|&(_, value)| value).sum()
}

/// The first module whose code these frames run.
fn imported<'a>(frames: &[&'a Frame]) -> Option<&'a str> {
    let (path, _) = frames.iter().find(|frame| &*frame.name == "<module>")?.source.as_ref()?;
    path.strip_suffix("/__init__.py").or(path.strip_suffix(".py"))?.rsplit('/').next()
}

/// Puts the footprint's rows into the report, and own code into its leaks, its post-mortem and its phases.
pub fn list(profile: &mut Profile) {
    let (own, report) = (Own::of(profile), &profile.report);
    let place_of = &own.place_of;
    let [rows, stacks] = [Depth::Innermost, Depth::WithCallers].map(|depth| {
        let metrics = report.top_sites.keys().copied().filter(|metric: &Metric| metric.is_footprint());
        metrics
            .map(|metric| (metric, own.sites(View { metric, blame: report.settings.blame }, depth, LISTED)))
            .collect()
    });
    let leaks = Vec::from_iter(report.leaks.iter().cloned().map(|leak| {
        let is_its = |trend: &&Trend| {
            let site = &profile.sites[trend.site];
            let is_same =
                || profile.program(site) == leak.program && profile.frame_names(place_of(site)) == leak.frames;
            trend.blame == leak.blame && trend.sustained.is_some() && is_same()
        };
        let trends = Vec::from_iter(profile.trends.iter().filter(is_its));
        // A recording has no trends.
        let Some(fastest) = trends.iter().max_by_key(|trend| trend.rate()) else { return leak };
        let pinned_by = own.weighed(trends.iter().flat_map(|trend| &trend.pins).copied());
        Leak { own: own.code(&[(&profile.sites[fastest.site], 1)]), pinned_by, ..leak }
    }));
    let post_mortem = profile.gains.as_ref().map(|gains| PostMortem {
        held: own.sites(
            View { metric: Metric::EndFootprint, blame: report.settings.blame },
            Depth::Innermost,
            FOREMOST,
        ),
        grown: own.weighed(gains.iter().copied()),
    });
    let of_phases = phases::rows(&own);
    drop(own);
    let report = &mut profile.report;
    report.phases.iter_mut().zip(of_phases).for_each(|(phase, rows)| phase.top_sites = rows);
    (report.own_sites, report.own_stacks, report.leaks) = (rows, stacks, leaks);
    if let Some((kill, post_mortem)) = report.oom_kills.last_mut().zip(post_mortem) {
        kill.post_mortem = Some(post_mortem);
    }
}
