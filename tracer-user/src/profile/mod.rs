//! The finished result of a trace.

mod calls;
mod check;
mod label;
mod probes;
mod process;
pub mod recording;
mod report;
mod site;
mod stored;
mod top;

use serde::{Deserialize, Serialize};

pub use calls::{CallTree, CallTreeBuilder, Frame, FrameKind, NodeId};
pub use label::label_processes;
pub use probes::ProbeCost;
pub use process::{Exit, OomKill, Process, StartedBy, base_name};
pub use report::{
    Backend, Composition, FORMAT, MappingUse, Mode, Report, Settings, SharedFile, SizeClass, System, Unwinding, VERSION,
};
pub use site::{Blame, Owner, Resident, Site, View};
pub use stored::Stored;
pub use top::TopSite;

use crate::metric::{Metric, Quality};

/// Everything that any output needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub report: Report,
    pub timeline: Vec<Sample>,
    pub calls: CallTree,
    pub owners: Vec<Owner>,
    /// Empty when the trace took no stacks.
    pub sites: Vec<Site>,
}

/// One stretch of the timeline, up to the next sample. Each figure is its highest in the stretch, so no peak is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at_ns: u64,
    pub footprint_bytes: u64,
    pub anon_bytes: u64,
    pub shmem_bytes: u64,
    pub file_bytes: u64,
    pub heap_bytes: u64,
}

/// A report, with the rest of its profile where that is known.
#[derive(Clone, Copy)]
pub struct Findings<'a> {
    pub report: &'a Report,
    pub profile: Option<&'a Profile>,
}

impl<'a> From<&'a Profile> for Findings<'a> {
    fn from(profile: &'a Profile) -> Self {
        Self { report: &profile.report, profile: Some(profile) }
    }
}

impl<'a> From<&'a Stored> for Findings<'a> {
    fn from(stored: &'a Stored) -> Self {
        Self { report: stored.report(), profile: stored.profile() }
    }
}

impl Profile {
    /// The name of the program that a site belongs to.
    pub fn program(&self, site: &Site) -> &str {
        self.report.processes[self.owners[site.owner as usize].process_id as usize].name()
    }

    /// Every view that has stacks in this profile.
    pub fn views(&self) -> Vec<View> {
        let blames = |metric: Metric| if metric.is_resident() { &Blame::ALL[..] } else { &Blame::ALL[..1] };
        let metrics = self.report.top_sites.keys();
        metrics.flat_map(|&metric| blames(metric).iter().map(move |&blame| View { metric, blame })).collect()
    }

    /// For a checkpoint: the job went on, so its figures are lower bounds.
    pub fn mark_unfinished(&mut self) {
        let reason = "this is a checkpoint, and the trace went on".into();
        for measured in self.report.metrics.values_mut() {
            measured.doubt(Quality::Incomplete, &reason, None);
        }
    }

    /// The sites that have a part in a view, with that part. The parts add up to the view's metric.
    pub fn parts(&self, view: View) -> impl Iterator<Item = (&Site, u64)> {
        self.sites.iter().map(move |site| (site, site.value(view))).filter(|&(_, value)| value > 0)
    }
}
