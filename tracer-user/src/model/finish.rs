//! Making a profile from the model. The model can go on afterwards.

use std::collections::BTreeMap;

use super::stacks::Stacks;
use super::{Model, Moment, warnings};
use crate::event::{Counter, Scope, StackId};
use crate::metric::{Metric, Quality};
use crate::profile::{
    Backend, CallTreeBuilder, Composition, Detail, Exit, FORMAT, NodeId, ProbeCost, Profile, Report, Settings, System,
    VERSION,
};

const PEAKS_WITH_PARTS: [Metric; 6] =
    [Metric::PeakFootprint, Metric::PeakRss, Metric::PeakAnon, Metric::PeakFile, Metric::PeakShmem, Metric::PeakSwap];

/// What a profile says that does not come from events.
pub struct Circumstances {
    pub command: Vec<String>,
    pub backend: Backend,
    pub settings: Settings,
    pub system: System,
    /// How the command ended, where its parent knows.
    pub exit: Option<Exit>,
    /// `CLOCK_MONOTONIC`
    pub end_ns: u64,
    pub lost_events: u64,
    pub guessed_stacks: u64,
    /// With its time in `CLOCK_MONOTONIC`.
    pub probes: ProbeCost,
    /// The highest levels in any one address space, kept apart from the events. They can only matter after a loss.
    pub highest_levels: Vec<(Counter, u64)>,
}

impl Model {
    /// The profile of a trace that is over. `name` adds a stack's frames to the tree, and returns its innermost node.
    pub fn profile(
        &self,
        around: &Circumstances,
        name: impl FnMut(StackId, &mut CallTreeBuilder) -> NodeId,
    ) -> Profile {
        match &self.ending {
            Some(ending) => self.profile_at(ending, Detail::Whole, around, name),
            None => self.profile_at(&self.present(), Detail::Whole, around, name),
        }
    }

    /// The profile so far, with `moment` as its end.
    pub fn profile_at(
        &self,
        moment: &Moment,
        detail: Detail,
        around: &Circumstances,
        name: impl FnMut(StackId, &mut CallTreeBuilder) -> NodeId,
    ) -> Profile {
        let totals = self.totals(moment, around);
        let stacks =
            if around.settings.stacks { self.stacks(&totals.peaks, moment, detail, name) } else { Stacks::default() };
        let heap_measured =
            !totals.doubts.iter().any(|doubt| doubt.scope == Scope::Heap && doubt.quality == Quality::Unavailable);
        let honest =
            |parts: Composition| Composition { heap_bytes: parts.heap_bytes.filter(|_| heap_measured), ..parts };
        let first_exit = || self.rows.iter().find_map(|row| row.exit.filter(|_| row.pid == self.rows[0].pid));
        let exit = around.exit.or_else(|| first_exit().filter(|_| moment.is_ending)).unwrap_or_default();
        let since_start = |time_ns: u64| time_ns.saturating_sub(self.start_ns.unwrap_or(0));
        let report = Report {
            format: FORMAT.to_owned(),
            version: VERSION,
            tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
            command: around.command.clone(),
            backend: around.backend,
            settings: around.settings,
            trigger: moment.trigger,
            exit: Exit { oom_killed: !self.oom_kills.is_empty(), ..exit },
            system: around.system.clone(),
            metrics: self.tree_metrics(&totals),
            at_peak: PEAKS_WITH_PARTS.into_iter().map(|metric| (metric, honest(self.at_peak[metric]))).collect(),
            at_end: honest(moment.parts),
            processes: self.process_table(&totals, detail),
            processes_left_out: self.retired.rows,
            oom_kills: self.oom_kills.clone(),
            mappings: self.mapping_table(),
            shared_files: self.shared_files(),
            top_sites: BTreeMap::new(),
            leaks: Vec::new(),
            allocation_sizes: self.size_classes(),
            unwinding: if detail == Detail::Whole {
                stacks.unwinding(around.guessed_stacks)
            } else {
                Default::default()
            },
            scaled_down_bytes: stacks.scaled_down,
            probes: ProbeCost { removed_at_ns: around.probes.removed_at_ns.map(since_start), ..around.probes },
            lost_events: around.lost_events,
            warnings: Vec::new(),
        };
        let mut profile = Profile {
            report,
            timeline: self.timeline.samples(totals.wall_ns),
            calls: stacks.calls,
            owners: self.owners.list.clone(),
            sites: stacks.sites,
            trends: stacks.trends,
        };
        if detail == Detail::Glance {
            profile.renumber_processes();
        } else if around.settings.stacks {
            let listed = Metric::ALL.iter().filter(|it| it.has_stacks() && profile.report.value(**it).is_some());
            profile.list_top_sites(listed.copied().collect());
        }
        profile.report.leaks = profile.find_leaks();
        profile.report.warnings = warnings::about(&profile, &self.runtimes, &self.killed_by_probes);
        profile
    }
}
