//! What a reader should know before trusting or acting on a profile.

use std::cmp::Reverse;
use std::fmt;

use tracer_ebpf::mark::{MAX_NAME_BYTES, PREFIX};

use super::daemons::{self, Client};
use super::runtimes::{self, Advice};
use crate::event::{MOST_LIMITS, Oddity, lost};
use crate::metric::{Metric, count, duration, size};
use crate::model::remarks::Remarks;
use crate::model::sites::{Label, Origin};
use crate::profile::{
    Blame, Cut, Mode, OomKill, ProbeCost, Process, Profile, Report, SharedFile, Site, Unwinding, View,
};

/// Smaller amounts are not worth a reader's attention.
const NOTABLE_BYTES: u64 = 16 << 20;
const NOTABLE_NS: u64 = 100_000_000;
const MOST_NAMED: usize = 3;

pub enum Warning<'a> {
    OomKill(&'a OomKill, &'a Report),
    ProbeDeaths(&'a [u32]),
    LostEvents(u64),
    ProbesRemoved { at_ns: u64 },
    DearProbes { cost_ns: u64, run_ns: u64, clock: &'static str },
    Survivors(Vec<&'a Process>),
    Daemon(Client<'a>),
    ChargedElsewhere(u64),
    LeftBehind(&'a [SharedFile]),
    BlindHeap { explained: u64, anon: u64 },
    LazilyFreed(u64),
    ScaledDown(Metric, u64),
    FoldedStacks,
    BusyCollector(u64),
    CutStacks { cut: u64, all: u64, cause: &'a str },
    GuessedStacks(u64),
    Runtime(Advice),
    PhasesLeftOut(u64),
    OddMarks { oddity: Oddity, marks: u64, first: &'a str },
}

/// What the sites' origins say, which their frames no longer do.
#[derive(Default)]
pub struct SiteFacts {
    /// At the peak of anonymous memory.
    slack_bytes: u64,
    /// Likewise, from before its process was traced.
    older_bytes: u64,
    /// Likewise, under stacks that were cut because the collector was behind.
    hurried_bytes: u64,
    has_folded: bool,
}

impl SiteFacts {
    pub fn note(&mut self, site: &Site, origin: Origin, cut: Option<Cut>, blame: Blame) {
        self.has_folded |= cut == Some(Cut::TooManyStacks);
        if cut == Some(Cut::CollectorBusy) {
            self.hurried_bytes += site.value(View { metric: Metric::PeakAnon, blame });
        }
        match origin {
            Origin::Label(Label::AllocatorSlack) => self.slack_bytes += site.at_peak_anon.held,
            Origin::Label(Label::Inherited | Label::BeforeAttach) | Origin::Before(_) => {
                self.older_bytes += site.at_peak_anon.held
            }
            _ => {}
        }
    }
}

pub fn find<'a>(profile: &'a Profile, remarks: &'a Remarks, facts: &SiteFacts) -> Vec<Warning<'a>> {
    let report = &profile.report;
    let lazily_freed = report.at_peak[&Metric::PeakFootprint].lazily_freed_bytes.max(report.at_end.lazily_freed_bytes);
    let kill = if tells_of_last_kill(report) { report.oom_kills.last() } else { report.oom_kills.first() };
    let single = [
        kill.map(|kill| Warning::OomKill(kill, report)),
        (!remarks.killed_by_probes.is_empty()).then_some(Warning::ProbeDeaths(&remarks.killed_by_probes)),
        (report.lost_events > 0).then_some(Warning::LostEvents(report.lost_events)),
        dear_probes(report.probes, [Metric::WallTime, Metric::CpuTime].map(|time| report.value(time).unwrap_or(0))),
        survivors(report),
        daemons::find(report).map(Warning::Daemon),
        charged_elsewhere(report),
        left_behind(report),
        blind_heap(report, facts),
        (lazily_freed >= NOTABLE_BYTES).then_some(Warning::LazilyFreed(lazily_freed)),
        scaled_down(report),
        facts.has_folded.then_some(Warning::FoldedStacks),
        busy_collector(report, facts),
        cut_stacks(&report.unwinding),
        (report.phases_left_out > 0).then_some(Warning::PhasesLeftOut(report.phases_left_out)),
    ];
    let advice = runtimes::advice(profile, &remarks.runtimes).into_iter().map(Warning::Runtime);
    let marks =
        remarks.odd_marks.iter().map(|(&oddity, &(marks, ref first))| Warning::OddMarks { oddity, marks, first });
    single.into_iter().flatten().chain(advice).chain(marks).collect()
}

/// A command's first kill is the cause of the others. A service's last is the news.
fn tells_of_last_kill(report: &Report) -> bool {
    report.own_kill().is_some() || report.settings.mode == Mode::Attach
}

/// A job that kept several CPUs busy is judged by its CPU time.
fn dear_probes(probes: ProbeCost, [wall_ns, cpu_ns]: [u64; 2]) -> Option<Warning<'static>> {
    let (run_ns, clock) = if cpu_ns > wall_ns { (cpu_ns, "CPU") } else { (wall_ns, "wall") };
    let notable = probes.cost_ns.filter(|&cost_ns| cost_ns >= NOTABLE_NS && cost_ns > run_ns / 4);
    let removed = probes.removed_at_ns.map(|at_ns| Warning::ProbesRemoved { at_ns });
    removed.or(notable.map(|cost_ns| Warning::DearProbes { cost_ns, run_ns, clock }))
}

fn survivors(report: &Report) -> Option<Warning<'_>> {
    let alive: Vec<_> = report.processes.iter().filter(|process| process.end_ns.is_none()).collect();
    let ended = report.settings.mode == Mode::Run && report.exit.shell_status().is_some();
    (ended && !alive.is_empty()).then_some(Warning::Survivors(alive))
}

fn charged_elsewhere(report: &Report) -> Option<Warning<'static>> {
    let end = report.at_end;
    let bytes = (end.footprint_bytes() - end.swap_bytes - end.hugetlb_bytes)
        .saturating_sub(report.cgroup.as_ref()?.parts.footprint);
    (bytes >= NOTABLE_BYTES.max(end.footprint_bytes() / 20)).then_some(Warning::ChargedElsewhere(bytes))
}

fn left_behind(report: &Report) -> Option<Warning<'_>> {
    let bytes: u64 = report.left_behind.iter().map(|file| file.bytes).sum();
    (bytes >= 1 << 20).then_some(Warning::LeftBehind(&report.left_behind))
}

fn blind_heap(report: &Report, facts: &SiteFacts) -> Option<Warning<'static>> {
    let parts = report.at_peak[&Metric::PeakAnon];
    let explained = parts.heap_bytes.filter(|_| report.settings.stacks && report.probes.removed_at_ns.is_none())?
        + facts.slack_bytes;
    let anon = parts.anon_bytes.saturating_sub(facts.older_bytes);
    (anon >= NOTABLE_BYTES && explained < anon / 2).then_some(Warning::BlindHeap { explained, anon })
}

fn scaled_down(report: &Report) -> Option<Warning<'static>> {
    let is_notable =
        |&(&metric, &bytes): &(&Metric, &u64)| bytes > (report.value(metric).unwrap_or(0) / 100).max(1 << 20);
    report.scaled_down_bytes.iter().find(is_notable).map(|(&metric, &bytes)| Warning::ScaledDown(metric, bytes))
}

/// Without heap probes there are no allocations to count, so this goes by bytes.
fn busy_collector(report: &Report, facts: &SiteFacts) -> Option<Warning<'static>> {
    let notable_bytes = (report.at_peak[&Metric::PeakAnon].anon_bytes / 20).max(1 << 20);
    (facts.hurried_bytes > notable_bytes).then_some(Warning::BusyCollector(facts.hurried_bytes))
}

fn cut_stacks(unwinding: &Unwinding) -> Option<Warning<'_>> {
    let cut = unwinding.cut.values().sum::<u64>();
    let all = cut + unwinding.complete;
    if cut * 20 > all {
        let (cause, _) = unwinding.cut.iter().max_by_key(|&(_, allocations)| allocations)?;
        return Some(Warning::CutStacks { cut, all, cause });
    }
    (all > 0 && unwinding.guessed * 20 > all).then_some(Warning::GuessedStacks(unwinding.guessed))
}

fn first_few(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = (names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED));
    Vec::from_iter(names.take(MOST_NAMED).chain(more)).join(", ")
}

impl fmt::Display for Warning<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::OomKill(kill, report) => {
                let name = |id: u32| report.processes[id as usize].with_pid();
                let processes = kill.holders.iter().map(|&(id, bytes)| (bytes, name(id)));
                let files = kill.files.iter().map(|(path, bytes)| (*bytes, path.clone()));
                let earlier =
                    report.cgroup.as_ref().map(|cgroup| cgroup.parts.earlier_memory_files).filter(|&it| it > 0);
                let earlier = earlier.map(|bytes| (bytes, "memory files from before the trace".to_owned()));
                let mut holders = Vec::from_iter(processes.chain(files).chain(earlier));
                holders.sort_by_key(|&(bytes, _)| Reverse(bytes));
                let holders = holders.iter().map(|(bytes, name)| format!("{} in {name}", size(*bytes)));
                let others = match (report.oom_kill_count() - 1, tells_of_last_kill(report)) {
                    (0, _) => String::new(),
                    (earlier, true) => format!(", after {earlier} more"),
                    (later, false) => format!(", and later {later} more"),
                };
                write!(
                    out,
                    "The kernel's OOM killer ended {}{}{others}, so the job needs more than these figures show. The memory \
                     was held by: {}.",
                    name(kill.process_id),
                    kill.limit_bytes.map_or(String::new(), |bytes| format!(" under a limit of {}", size(bytes))),
                    first_few(holders)
                )
            }
            Self::ProbeDeaths(pids) => write!(
                out,
                "Tracing killed pid {}{}: the kernel's return probes cannot follow a signal handler that allocates on a \
                 signal stack, or forks, during a call of the allocator. --no-heap avoids that.",
                pids[0],
                if pids.len() > 1 { format!(" and {} more", pids.len() - 1) } else { String::new() }
            ),
            Self::LostEvents(events) => write!(
                out,
                "{}, and the figures marked incomplete are lower bounds. Try a larger --buffer-size, or --no-heap.",
                lost(events)
            ),
            Self::ProbesRemoved { at_ns } => write!(
                out,
                "The heap probes passed --max-overhead, so heap figures end at {}. Totals are not affected. Later growth is \
                 blamed by first touch, which may be stale where freed memory is reused. --heap keeps the probes.",
                duration(at_ns)
            ),
            Self::DearProbes { cost_ns, run_ns, clock } => write!(
                out,
                "The heap probes took an estimated {} or more, which is {}% of the job's {clock} time. --no-heap gives the \
                 same totals without that cost, with stacks by first touch.",
                duration(cost_ns),
                (cost_ns * 100 / run_ns.max(cost_ns)).min(99)
            ),
            Self::Survivors(ref alive) => {
                let names = first_few(alive.iter().copied().map(Process::with_pid));
                write!(out, "Still running when the command ended, and left running: {names}.")
            }
            Self::ChargedElsewhere(bytes) => write!(
                out,
                "{} of the footprint does not count against this cgroup's limit. Pages stay charged where they were first \
                 touched: in another cgroup, or in an earlier one of this name.",
                size(bytes)
            ),
            Self::LeftBehind(files) => {
                let names = first_few(files.iter().map(|file| format!("{} ({})", file.path, size(file.bytes))));
                let all = size(files.iter().map(|file| file.bytes).sum());
                write!(
                    out,
                    "Left behind in memory: at least {all}, which stays in use until these are deleted: {names}."
                )
            }
            Self::BlindHeap { explained, anon } => write!(
                out,
                "The heap explains little of the anonymous memory: at most {} of {}. The rest bypasses malloc, as a pool \
                 or a garbage collector does. The totals include it, and --blame touch shows the code that uses it.",
                size(explained),
                size(anon)
            ),
            Self::LazilyFreed(bytes) => write!(
                out,
                "{} was lazily freed (MADV_FREE). It counts as resident, though the kernel can take back what was not \
                 written again.",
                size(bytes)
            ),
            Self::ScaledDown(metric, bytes) => write!(
                out,
                "The stacks of {metric} are scaled down by {}: the kernel took back pages without saying which.",
                size(bytes)
            ),
            Self::FoldedStacks => write!(
                out,
                "The job has more distinct stacks than tracer keeps. Later ones have only their innermost frames, under \
                 {}. Totals are not affected.",
                Cut::TooManyStacks.frame()
            ),
            Self::BusyCollector(bytes) => write!(
                out,
                "{} of peak_anon is under {}, because tracer fell behind the job. Totals are not affected. Try a larger \
                 --buffer-size.",
                size(bytes),
                Cut::CollectorBusy.frame()
            ),
            Self::CutStacks { cut, all, cause } => write!(
                out,
                "{} of {} allocations have a cut stack, mostly: {cause}. Totals are not affected.",
                count(cut),
                count(all)
            ),
            Self::GuessedStacks(stacks) => write!(
                out,
                "The outer frames of {} stacks were taken from similar ones while the collector was busy. Totals are not \
                 affected.",
                count(stacks)
            ),
            Self::Daemon(ref client) => client.fmt(out),
            Self::Runtime(ref advice) => advice.fmt(out),
            Self::PhasesLeftOut(phases) => write!(
                out,
                "{} phases were left out: a trace keeps the first 200,000, of which 1,024 can be open at once.",
                count(phases)
            ),
            Self::OddMarks { oddity, marks, first } => {
                let fault = match oddity {
                    Oddity::Unknown => "Ignored, as it is not begin/NAME, end/NAME or a limit".to_owned(),
                    Oddity::EmptyName => "Ignored, as its name is empty".to_owned(),
                    Oddity::LongName => format!("Ignored, as its name is over {MAX_NAME_BYTES} bytes"),
                    Oddity::InvalidText => "Kept with replacement letters, as its name is not UTF-8".to_owned(),
                    Oddity::NotBegun => "Ignored, as its process was not seen to begin that phase".to_owned(),
                    Oddity::TooManyLimits => format!("Ignored, as its phase has {MOST_LIMITS} limits already"),
                };
                let more = if marks > 1 { format!(", and {} more like it", count(marks - 1)) } else { String::new() };
                write!(out, "{fault}: the mark {PREFIX}{first}{more}.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_heap_is_suggested_above_a_quarter_of_the_run() {
        let advice = |cost_ms: u64, run_ms: u64| {
            let probes = ProbeCost { cost_ns: Some(cost_ms * 1_000_000), removed_at_ns: None };
            dear_probes(probes, [1, run_ms * 1_000_000]).map(|warning| warning.to_string())
        };
        assert!(
            advice(300, 1000)
                .is_some_and(|text| text.contains("30% of the job's CPU time") && text.contains("--no-heap"))
        );
        assert_eq!((advice(250, 1000), advice(20, 25)), (None, None));
    }
}
