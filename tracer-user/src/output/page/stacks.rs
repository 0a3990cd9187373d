//! The stacks behind the flame graph and the table of sites, in columns of numbers, which pack well and parse quickly.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::packing::Later;
use super::sources::Sources;
use crate::analysis::diff::Merged;
use crate::analysis::own;
use crate::output::text::{printable, without_build_id};
use crate::profile::{Blame, CallTree, FrameKind, Index, Profile, Site, View};

/// Its text, its kind, whether it is own code, whether it is Python's, and its path's index with its line.
type PageFrame = (String, FrameKind, u8, u8, Option<(u32, u32)>);

#[derive(Serialize)]
pub struct Stacks {
    frames: Vec<PageFrame>,
    paths: Vec<String>,
    /// For each path, its lines if they are embedded.
    sources: Vec<Option<Vec<String>>>,
    /// For each node, how many nodes back its caller is; 0 for a root.
    node_callers: Vec<u32>,
    node_frames: Vec<u32>,
    /// Each one's program and label, and the number of its processes.
    owners: Vec<(String, String, u32)>,
    site_nodes: Vec<u32>,
    site_owners: Vec<u32>,
    views: Vec<Weights>,
}

#[derive(Serialize)]
struct Weights {
    metric: &'static str,
    /// Null unless the metric is resident memory.
    blame: Option<Blame>,
    figures: Later<Figures>,
}

/// For each site.
#[derive(Serialize)]
struct Figures {
    values: Vec<u64>,
    requested: Option<Vec<u64>>,
    before: Option<Vec<u64>>,
}

impl Weights {
    fn new(View { metric, blame }: View, figures: Figures) -> Self {
        Self { metric: metric.name(), blame: metric.is_resident().then_some(blame), figures: Later(figures) }
    }
}

impl Stacks {
    /// Without sites yet. `None` if there are no views.
    fn new(calls: &CallTree, are_own: &[bool], views: Vec<Weights>, sources: &mut Sources) -> Option<Self> {
        let (mut index, mut paths, mut own_paths) = (Index::default(), Vec::<Arc<str>>::new(), BTreeSet::new());
        let frames = calls.frames.iter().zip(are_own).map(|(frame, &is_own)| {
            let place = frame.source.as_ref().map(|(path, line)| (index.intern(&mut paths, path.clone()), *line));
            own_paths.extend(place.filter(|_| is_own).map(|(path, _)| path as usize));
            let text = printable(without_build_id(&frame.to_string()));
            (text, frame.kind, is_own.into(), frame.is_interpreted().into(), place)
        });
        let frames = frames.collect();
        (!views.is_empty()).then(|| Self {
            frames,
            sources: (0..paths.len()).map(|at| own_paths.contains(&at).then(|| sources.lines(&paths[at]))?).collect(),
            paths: paths.iter().map(|path| printable(path)).collect(),
            node_callers: calls.nodes.iter().zip(0..).map(|(node, id)| node.0.map_or(0, |up| id - up.0)).collect(),
            node_frames: calls.nodes.iter().map(|node| node.1).collect(),
            owners: Vec::new(),
            site_nodes: Vec::new(),
            site_owners: Vec::new(),
            views,
        })
    }

    pub fn of(profile: &Profile, sources: &mut Sources) -> Option<Self> {
        let sites = || profile.sites.iter();
        let weigh = |view| {
            let values = sites().map(|site| site.value(view)).collect();
            let requested = Option::<Vec<u64>>::from_iter(sites().map(|site| site.requested(view)));
            let requested = requested.filter(|all| all.iter().any(|&bytes| bytes > 0));
            Weights::new(view, Figures { values, requested, before: None })
        };
        let owners = profile.owners.iter().map(|owner| {
            let process = &profile.report.processes[owner.process_id as usize];
            let label = match owner.processes {
                1 => format!("{} (pid {})", process.label, process.pid),
                runs => format!("{} ({runs} runs)", process.name()),
            };
            (printable(process.name()), printable(&label), owner.processes)
        });
        // An older recording has files only at these two moments.
        let of_files = |site: &Site| {
            site.own_peak_file.max(site.at_peak_rss.held).max(site.at_end_rss.held) * u64::from(site.file_backed)
        };
        let figures = Later(Figures { values: sites().map(of_files).collect(), requested: None, before: None });
        let mut views = Vec::from_iter(profile.views().into_iter().map(weigh));
        views.extend((!views.is_empty()).then_some(Weights { metric: "files", blame: None, figures }));
        let are_own = own::are_own(&profile.calls.frames, &profile.report.own_code);
        Some(Self {
            owners: owners.collect(),
            site_nodes: sites().map(|site| site.stack.0).collect(),
            site_owners: sites().map(|site| site.owner).collect(),
            ..Self::new(&profile.calls, &are_own, views, sources)?
        })
    }

    pub fn of_diff(merged: &Merged, sources: &mut Sources) -> Option<Self> {
        let sites = || merged.sites.iter();
        let weigh = |(index, &view): (usize, &View)| {
            let (before, values) = sites().map(|site| (site.changes[index].before, site.changes[index].after)).unzip();
            Weights::new(view, Figures { values, requested: None, before: Some(before) })
        };
        let programs = Vec::from_iter(sites().map(|site| site.program).collect::<BTreeSet<_>>());
        Some(Self {
            owners: programs.iter().map(|&program| (printable(program), printable(program), 1)).collect(),
            site_nodes: sites().map(|site| site.stack.0).collect(),
            site_owners: sites().map(|site| programs.partition_point(|&other| other < site.program) as u32).collect(),
            ..Self::new(&merged.calls, &merged.are_own, merged.views.iter().enumerate().map(weigh).collect(), sources)?
        })
    }
}
