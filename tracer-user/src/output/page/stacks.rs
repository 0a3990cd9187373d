//! The stacks behind the flame graph, in columns of numbers, which pack well and parse quickly.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::analysis::diff::Merged;
use crate::metric::Unit;
use crate::output::text::printable;
use crate::profile::{CallTree, FrameKind, Profile, View};

#[derive(Serialize)]
pub struct Stacks {
    frames: Vec<(String, FrameKind)>,
    /// For each node, how many nodes back its caller is; 0 for a root.
    node_callers: Vec<u32>,
    node_frames: Vec<u32>,
    /// Each one's program and label.
    owners: Vec<[String; 2]>,
    site_nodes: Vec<u32>,
    site_owners: Vec<u32>,
    /// 1 for a file-backed site.
    site_files: Vec<u8>,
    views: Vec<Weights>,
    first_view: String,
}

/// One view's figures, for each site.
#[derive(Serialize)]
struct Weights {
    name: String,
    unit: Unit,
    values: Vec<u64>,
    requested: Option<Vec<u64>>,
    before: Option<Vec<u64>>,
}

impl Weights {
    fn new(view: View, values: Vec<u64>) -> Self {
        Self { name: view.name(), unit: view.metric.unit(), values, requested: None, before: None }
    }
}

impl Stacks {
    /// Without sites yet. `None` if there are no views.
    fn new(calls: &CallTree, first: View, views: Vec<Weights>) -> Option<Self> {
        (!views.is_empty()).then(|| Self {
            frames: calls.frames.iter().map(|frame| (printable(&frame.to_string()), frame.kind)).collect(),
            node_callers: calls.nodes.iter().zip(0..).map(|(node, id)| node.0.map_or(0, |up| id - up.0)).collect(),
            node_frames: calls.nodes.iter().map(|node| node.1).collect(),
            owners: Vec::new(),
            site_nodes: Vec::new(),
            site_owners: Vec::new(),
            site_files: Vec::new(),
            views,
            first_view: first.name(),
        })
    }

    pub fn of(profile: &Profile, first: View) -> Option<Self> {
        let sites = || profile.sites.iter();
        let weigh = |view| Weights {
            requested: sites().map(|site| site.requested(view)).collect(),
            ..Weights::new(view, sites().map(|site| site.value(view)).collect())
        };
        let owners = profile.owners.iter().map(|owner| {
            let process = &profile.report.processes[owner.process_id as usize];
            let label = match owner.processes {
                1 => format!("{} (pid {})", process.label, process.pid),
                runs => format!("{} ({runs} runs)", process.name()),
            };
            [process.name(), &label].map(printable)
        });
        Some(Self {
            owners: owners.collect(),
            site_nodes: sites().map(|site| site.stack.0).collect(),
            site_owners: sites().map(|site| site.owner).collect(),
            site_files: sites().map(|site| site.file_backed.into()).collect(),
            ..Self::new(&profile.calls, first, profile.views().into_iter().map(weigh).collect())?
        })
    }

    pub fn of_diff(merged: &Merged, first: View) -> Option<Self> {
        let sites = || merged.sites.iter();
        let weigh = |(index, &view): (usize, &View)| Weights {
            before: Some(sites().map(|site| site.changes[index].before).collect()),
            ..Weights::new(view, sites().map(|site| site.changes[index].after).collect())
        };
        let programs = Vec::from_iter(sites().map(|site| site.program).collect::<BTreeSet<_>>());
        Some(Self {
            owners: programs.iter().map(|&program| [program; 2].map(printable)).collect(),
            site_nodes: sites().map(|site| site.stack.0).collect(),
            site_owners: sites().map(|site| programs.partition_point(|&other| other < site.program) as u32).collect(),
            site_files: sites().map(|site| site.file_backed.into()).collect(),
            ..Self::new(&merged.calls, first, merged.views.iter().enumerate().map(weigh).collect())?
        })
    }
}
