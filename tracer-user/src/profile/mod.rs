//! The finished result of a trace.

mod brackets;
mod build;
mod calls;
mod check;
mod document;
mod index;
pub mod inspection;
mod kill;
mod label;
mod leak;
mod offset;
pub mod phase;
mod probes;
mod process;
pub mod recording;
mod report;
mod service;
mod site;
mod snapshot;
mod stored;
mod top;

use serde::{Deserialize, Serialize};

pub use brackets::{Cut, Leaf, VDSO};
pub use build::worst_case;
pub use calls::{CallTree, CallTreeBuilder, Frame, FrameKind, NodeId};
pub use index::Index;
pub use kill::{OomKill, PostMortem, PostMortems};
pub use label::label_processes;
pub use leak::{Blocks, Evidence, Leak, Sustained, Trend};
pub use offset::Offset;
pub use phase::Phase;
pub use probes::ProbeCost;
pub use process::{Exit, Process, StartedBy, base_name, is_own_choice, program_name};
pub use report::{
    Backend, Composition, FORMAT, Focus, MappingUse, Mode, Report, Settings, SharedFile, SizeClass, System, Trigger,
    Unwinding, VERSION,
};
pub use service::{Cgroup, CgroupParts, Start};
pub use site::{Blame, Owner, Resident, Site, View};
pub use snapshot::{Course, Part, PhaseStacks, Snapshot, Stretch};
pub use stored::Stored;
pub use top::{FRAMES, LISTED, OwnCode, Place, TopSite};

use crate::metric::{Metric, Quality};

/// The metrics that are levels at the moment of a profile.
pub const AT_END: [Metric; 4] = [Metric::EndFootprint, Metric::EndRss, Metric::EndAnon, Metric::EndHeap];

/// Everything that any output needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub report: Report,
    pub timeline: Vec<Sample>,
    pub calls: CallTree,
    /// The addresses of the frames that have only a symbol, as unnamed frames. Each site says which are its own.
    #[serde(default)]
    pub offsets: CallTree,
    pub owners: Vec<Owner>,
    /// Empty when the trace took no stacks.
    pub sites: Vec<Site>,
    #[serde(default)]
    pub course: Course,
    /// A recording has only the leaks that were found among these.
    #[serde(skip)]
    pub trends: Vec<Trend>,
    /// In the profile of an OOM kill: what sites had gained before it, by their indices.
    #[serde(skip)]
    pub gains: Option<Vec<(usize, u64)>>,
}

/// How much of a profile is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Cheap enough for every second. It has the processes that are running, and the sites that are largest or grow
    /// fastest now. So its sites do not add up to a metric, and its process ids are its own.
    Glance,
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

    /// Every view that has stacks in this profile. The footprint's come last, since scripts pick pprof's types by number.
    pub fn views(&self) -> Vec<View> {
        let blames = |metric: Metric| if metric.is_resident() { &Blame::ALL[..] } else { &Blame::ALL[..1] };
        let mut metrics = Vec::from_iter(self.report.top_sites.keys());
        metrics.sort_by_key(|metric| metric.is_footprint());
        metrics
            .into_iter()
            .flat_map(|&metric| blames(metric).iter().map(move |&blame| View { metric, blame }))
            .collect()
    }

    /// For a checkpoint: the job went on, so its peaks and totals are lower bounds.
    pub fn mark_unfinished(&mut self) {
        let reason = "this is a checkpoint, and the trace went on".into();
        for (_, measured) in self.report.metrics.iter_mut().filter(|(metric, _)| !AT_END.contains(metric)) {
            measured.doubt(Quality::Incomplete, &reason, None);
        }
    }

    /// For any profile from before the end of the trace.
    pub fn mark_running(&mut self) {
        let reason = "a thread's CPU time may have been read earlier".into();
        let running = self.report.processes.iter_mut().filter(|process| process.end_ns.is_none());
        for metrics in running.map(|process| &mut process.metrics).chain([&mut self.report.metrics]) {
            metrics.entry(Metric::CpuTime).and_modify(|measured| measured.doubt(Quality::Incomplete, &reason, None));
        }
    }

    /// After rows have been left out of the process table, makes each id an index into it again.
    pub fn renumber_processes(&mut self) {
        let report = &mut self.report;
        let old: Vec<u32> = report.processes.iter().map(|process| process.id).collect();
        let new = |id: u32| old.binary_search(&id).ok().map(|index| index as u32);
        for process in &mut report.processes {
            process.parent_id = process.parent_id.and_then(new);
        }
        for file in report.shared_files.iter_mut().chain(&mut report.left_behind) {
            file.writer_id = file.writer_id.and_then(new);
        }
        let in_kills = report.oom_kills.iter_mut().flat_map(OomKill::process_ids);
        let owners = self.owners.iter_mut().map(|owner| &mut owner.process_id);
        for id in report.processes.iter_mut().map(|process| &mut process.id).chain(in_kills).chain(owners) {
            *id = new(*id).expect("the rows that owners and OOM kills refer to are kept");
        }
    }

    /// The sites that have a part in a view, with that part. The parts add up to the view's metric.
    pub fn parts(&self, view: View) -> impl Iterator<Item = (&Site, u64)> {
        self.sites.iter().map(move |site| (site, site.value(view))).filter(|&(_, value)| value > 0)
    }
}
