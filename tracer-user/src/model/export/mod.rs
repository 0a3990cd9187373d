//! Making a profile, in two steps. The draft is a quick copy, after which the model can go on. Names come later.

mod bypass;
mod circumstances;
mod course;
mod daemons;
mod footprint;
mod leaks;
mod measurements;
mod runtimes;
mod sites;
mod tables;
mod warnings;

pub use self::circumstances::Circumstances;
use self::measurements::Totals;
use self::sites::{Key, Unnamed};
use self::warnings::{SiteFacts, Warning};
use super::moment::Moment;
use super::remarks::Remarks;
use super::sites::{Label, Origin};
use super::state::State;
use crate::event::{Scope, StackId};
use crate::metric::{Metric, Quality};
use crate::profile::{
    Blame, CallTree, CallTreeBuilder, Composition, Cut, Detail, Exit, FORMAT, Mode, NodeId, ProbeCost, Profile, Report,
    Settings, Trigger, Unwinding, VERSION, worst_case,
};

const PEAKS_WITH_PARTS: [Metric; 6] =
    [Metric::PeakFootprint, Metric::PeakRss, Metric::PeakAnon, Metric::PeakFile, Metric::PeakShmem, Metric::PeakSwap];

/// A profile whose stacks have no names yet.
pub struct Draft {
    profile: Profile,
    /// One for each of its sites.
    keys: Vec<Key>,
    detail: Detail,
    remarks: Remarks,
    guessed_stacks: u64,
}

impl Draft {
    pub(super) fn new(state: &State, moment: &Moment, detail: Detail, around: &Circumstances) -> Self {
        let State { processes, memory, remarks, cgroup, .. } = state;
        let (whole, rows) = (&memory.whole, &processes.rows);
        let totals = Totals::new(processes, memory, remarks, moment, around);
        let has_sites = around.settings.stacks && !rows.is_empty();
        let metrics = totals.of_tree();
        let (phases, mut course) =
            if detail == Detail::Whole { course::draft(state, &totals, &metrics) } else { Default::default() };
        let sites = if has_sites {
            sites::draft(memory, &totals.whole.peaks, moment, &mut course, detail)
        } else {
            course.lists().for_each(Vec::clear);
            Unnamed::default()
        };
        let has_heap = !totals.whole.doubts.iter().any(|doubt| doubt.effect() == (Scope::Heap, Quality::Unavailable));
        let honest = |parts: Composition, is_without_probes: bool| Composition {
            heap_bytes: parts.heap_bytes.filter(|_| has_heap && !is_without_probes),
            ..parts
        };
        let at_peak = |metric| (metric, honest(whole.at_peak[metric], memory.peaked_without_probes(metric)));
        let first_exit = || rows.iter().find_map(|row| row.exit.filter(|_| row.pid == rows[0].pid));
        // No one process's status is a cgroup's.
        let is_over = moment.is_ending && processes.starts.is_none();
        let exit = around.exit.or_else(|| first_exit().filter(|_| is_over)).unwrap_or_default();
        let removed_at_ns = memory.removal.as_ref().map(|removal| removal.at_ns);
        let blame = if removed_at_ns.is_some() { Blame::Touch } else { around.settings.blame };
        // A report of a moment leaves out what came while it waited.
        let (kills, until_ns) =
            moment.trigger.map_or((processes.kills.count, u64::MAX), |_| (moment.kills, moment.at_ns));
        let mut oom_kills = processes.kills.up_to(kills);
        oom_kills
            .iter_mut()
            .for_each(|kill| kill.limit_bytes = kill.limit_bytes.or(around.settings.memory_limit_bytes));
        let is_kill = moment.trigger == Some(Trigger::OomKill);
        let mut report = Report {
            format: FORMAT.to_owned(),
            version: VERSION,
            tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
            command: around.command.clone(),
            backend: around.backend,
            settings: Settings { blame, ..around.settings },
            trigger: moment.trigger,
            focus: None,
            inspection: None,
            exit: Exit { oom_killed: kills + processes.kills.unseen > 0, ..exit },
            system: around.system.clone(),
            metrics,
            at_peak: PEAKS_WITH_PARTS.into_iter().map(at_peak).collect(),
            at_end: honest(moment.parts, moment.is_without_probes),
            processes: tables::processes(processes, memory, &totals, detail),
            processes_left_out: processes.retired.1,
            cgroup: cgroup.at(moment.cgroup, &moment.parts, oom_kills.last().filter(|_| is_kill), whole),
            oom_kills_left_out: kills - oom_kills.len() as u64 + processes.kills.unseen,
            oom_kills,
            starts: processes.starts.iter().flat_map(|starts| starts.up_to(until_ns, whole)).collect(),
            phases,
            phases_left_out: state.course.phases.left_out,
            mappings: tables::mappings(&memory.books),
            shared_files: tables::shared_files(memory),
            left_behind: if around.exit.is_some() && around.settings.mode == Mode::Run {
                tables::left_behind(memory)
            } else {
                Vec::new()
            },
            top_sites: Default::default(),
            own_sites: Default::default(),
            own_stacks: Default::default(),
            own_code: around.own_code.clone(),
            leaks: Vec::new(),
            allocation_sizes: tables::size_classes(&memory.books),
            unwinding: Unwinding::default(),
            scaled_down_bytes: sites.scaled_down,
            probes: ProbeCost { cost_ns: around.probe_cost_ns, removed_at_ns },
            lost_events: around.lost_events,
            warnings: Vec::new(),
        };
        // A build's steps meet differently in each run. A glance has only some of them.
        if let Some(worst) = (detail == Detail::Whole).then(|| worst_case(&report, 1)).flatten() {
            let limit = report.metrics.get_mut(&Metric::SuggestedLimit).expect("the tree has that metric");
            limit.value = limit.value.map(|_| totals.limit_for(worst.bytes));
        }
        let profile = Profile {
            report,
            timeline: whole.timeline.samples(totals.wall_ns),
            calls: CallTree::default(),
            offsets: CallTree::default(),
            owners: processes.owners.list.clone(),
            sites: sites.sites,
            course,
            trends: sites.trends,
            gains: is_kill.then(|| {
                let gains = sites.gains.into_iter().map(|(site, gains)| (site, gains[blame as usize]));
                gains.filter(|&(_, bytes)| bytes > 0).collect()
            }),
        };
        Self { profile, keys: sites.keys, detail, remarks: remarks.clone(), guessed_stacks: around.guessed_stacks }
    }

    pub fn sites(&self) -> usize {
        self.keys.len()
    }

    /// Those that [`Self::finish`] will ask for.
    /// One for each site.
    pub fn stacks(&self) -> impl Iterator<Item = Option<StackId>> {
        self.keys.iter().map(|key| if let Origin::Stack(stack) = key.origin { Some(stack) } else { None })
    }

    /// `name` adds a stack's frames to the tree. It returns the innermost node, and why the stack is cut, if it is.
    pub fn finish(self, mut name: impl FnMut(StackId, &mut CallTreeBuilder) -> (NodeId, Option<Cut>)) -> Profile {
        let Self { mut profile, keys, detail, remarks, guessed_stacks } = self;
        let (mut calls, mut facts) = (CallTreeBuilder::default(), SiteFacts::default());
        let mut unwinding = Unwinding { guessed: guessed_stacks, ..Unwinding::default() };
        for (site, key) in profile.sites.iter_mut().zip(keys) {
            let (node, cut) = match key.origin {
                Origin::Stack(stack) => {
                    let (node, cut) = name(stack, &mut calls);
                    (Some(node), cut)
                }
                Origin::Label(label) => (Some(calls.push(None, label.frame())), None),
                Origin::Before(_) => (Some(calls.push(None, Label::BeforeAttach.frame())), None),
                Origin::Unknown => (None, None),
            };
            facts.note(site, key.origin, cut, profile.report.settings.blame);
            match cut.map(Cut::cause).or(matches!(key.origin, Origin::Label(_)).then_some("lost")) {
                _ if site.heap_allocations == 0 => {}
                Some(cause) => *unwinding.cut.entry(cause.to_owned()).or_default() += site.heap_allocations,
                None => unwinding.complete += site.heap_allocations,
            }
            let stack = key.leaves.into_iter().fold(node, |caller, leaf| Some(calls.push(caller, leaf)));
            site.stack = stack.expect("a site without an origin has a leaf");
        }
        profile.calls = calls.finish();
        if detail == Detail::Glance {
            profile.renumber_processes();
        } else if profile.report.settings.stacks {
            profile.report.unwinding = unwinding;
            let listed = Metric::ALL.iter().filter(|it| it.has_stacks() && profile.report.value(**it).is_some());
            profile.list_top_sites(listed.copied().collect());
        }
        profile.report.leaks = leaks::find(&profile);
        profile.report.warnings = warnings::find(&profile, &remarks, &facts).iter().map(Warning::to_string).collect();
        profile
    }
}
