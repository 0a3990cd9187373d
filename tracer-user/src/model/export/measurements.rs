//! The metrics of the tree and of each process, with the doubts about them.

use super::bypass::Bypass;
use super::circumstances::Circumstances;
use crate::event::{Counter, Doubt, FileKind, Loss, Sharing};
use crate::metric::{Measurement, Metric, Metrics, Quality};
use crate::model::books::Group;
use crate::model::footprint::suggested_limit;
use crate::model::memory::Memory;
use crate::model::moment::Moment;
use crate::model::processes::{Processes, Row};
use crate::model::remarks::Remarks;
use crate::model::space::Space;
use crate::model::window::{Gauge, HeapCounts, Peak, PerPeak, RESIDENT_PEAKS, Usage, VIRTUAL_PEAKS, Window};
use crate::profile::{AT_END, Exit, OomKill};

pub const LATE_EXIT: &str = "the exit was reported after the release of the memory";

/// What the metrics are made of.
pub struct Totals<'a> {
    pub wall_ns: u64,
    /// After a loss, its peaks can be above the model's own.
    pub whole: Window,
    /// For each row. What a live program has allocated counts as unfreed.
    heap_counts: Vec<HeapCounts>,
    bypass: Bypass<'a>,
    exit: Exit,
    /// What began after this time has missed no event.
    whole_since_ns: Option<u64>,
    processes: &'a Processes,
    memory: &'a Memory,
    end: &'a Moment,
}

impl<'a> Totals<'a> {
    pub fn new(
        processes: &'a Processes,
        memory: &'a Memory,
        remarks: &Remarks,
        end: &'a Moment,
        around: &Circumstances,
    ) -> Self {
        let mut whole = memory.whole.window.clone();
        whole.doubts.splice(..0, remarks.losses.iter().map(|&loss| Doubt::Lost { loss, events: around.lost_events }));
        if remarks.losses.contains(&Loss::Levels) || remarks.losses.contains(&Loss::Processes) {
            around.highest_levels.iter().for_each(|&(counter, bytes)| raise(&mut whole.peaks, counter, bytes));
        }
        let mut heap_counts: Vec<_> = processes.rows.iter().map(|row| row.window.heap_counts).collect();
        for (row, Space { heap_counts: live, usage, .. }) in memory.spaces() {
            heap_counts[row as usize] = HeapCounts { unfreed: live.unfreed + usage[Gauge::Heap], ..*live };
        }
        let wall_ns = memory.whole.since_start(around.end_ns).unwrap_or(0).max(memory.whole.now_ns);
        let (bypass, exit) = (Bypass::of(processes, memory), around.exit.unwrap_or_default());
        Self { wall_ns, whole, heap_counts, bypass, exit, whole_since_ns: remarks.mended_at_ns, processes, memory, end }
    }

    /// Whether the time is after the last loss, and after what that had spoiled was read again.
    pub fn is_after_losses(&self, at_ns: u64) -> bool {
        self.whole_since_ns.is_some_and(|since_ns| at_ns >= since_ns)
    }

    pub fn of_row(&self, id: u32) -> Metrics {
        let row @ Row { window, .. } = &self.processes.rows[id as usize];
        let mut metrics = self.of_window(window, &self.end.usage_of(id), self.heap_counts[id as usize], window.cpu_ns);
        self.doubt_end(&mut metrics);
        self.whole
            .doubts
            .iter()
            .filter(|doubt| !(doubt.ends_with_mending() && self.is_after_losses(window.start_ns)))
            .chain(&window.doubts)
            .chain(&self.bypass.in_row(row))
            .for_each(|doubt| apply(&mut metrics, doubt, Quality::Unavailable));
        metrics
    }

    pub fn of_tree(&self) -> Metrics {
        let mut metrics = self.of_tree_with(&self.whole.doubts);
        let later = self.is_after_losses(self.end.at_ns).then(|| self.after_losses()).flatten();
        metrics.extend(later.into_iter().flatten().filter(|(metric, _)| AT_END.contains(metric)));
        metrics
    }

    /// The tree's figures with the labels that hold for its later levels, if a loss has been made up for.
    /// Without charges, forgotten memory files stay unknown.
    pub fn after_losses(&self) -> Option<Metrics> {
        self.whole_since_ns?;
        let mut doubts = Vec::from_iter(self.whole.doubts.iter().filter_map(Doubt::after_mending));
        let forgot_files = self.whole.doubts.iter().filter_map(Doubt::loss).any(|loss| loss != Loss::Heap);
        if forgot_files && !self.memory.footprint.has_shmem_charges() {
            doubts.push(Doubt::FilesForgotten);
        }
        Some(self.of_tree_with(&doubts))
    }

    fn of_tree_with(&self, doubts: &[Doubt]) -> Metrics {
        let Processes { rows, retired: (retired, _), kills, .. } = self.processes;
        let windows = || rows.iter().map(|row| &row.window).chain([retired]);
        let heap = self.heap_counts.iter().fold(retired.heap_counts, HeapCounts::plus);
        let mut metrics =
            self.of_window(&self.whole, &self.end.usage, heap, windows().map(|window| window.cpu_ns).sum());
        metrics
            .insert(Metric::EndFootprint, Measurement::exact(Metric::EndFootprint, self.end.parts.footprint_bytes()));
        let limit_bytes =
            self.limit_for(self.whole.peaks[Metric::PeakFootprint].bytes.max(self.memory.whole.highest_with_files));
        let mut limit = Measurement::exact(Metric::SuggestedLimit, limit_bytes);
        let reason = self.exit.doubt().unwrap_or("a formula, not a proof; `tracer fit` proves a limit".into());
        limit.doubt(Quality::Approximate, &reason.into(), None);
        if kills.count > 0 {
            limit.doubt(Quality::Incomplete, &OomKill::DOUBT.into(), None);
        } else if rows.is_empty() {
            limit.doubt(Quality::Incomplete, &"nothing has run yet".into(), None);
        }
        metrics.insert(Metric::SuggestedLimit, limit);
        let mut kernel = peak(&self.whole, Metric::PeakKernel);
        kernel.doubt(Quality::Approximate, &Doubt::KernelSampled.to_string().into(), None);
        metrics.insert(Metric::PeakKernel, kernel);

        self.doubt_end(&mut metrics);
        doubts.iter().for_each(|doubt| apply(&mut metrics, doubt, Quality::Unavailable));
        // What one process lacks leaves the tree's figure a lower bound, unless every process lacks it.
        let lacks = |row: &Row| row.window.doubts.iter().any(|doubt| doubt.effect().1 == Quality::Unavailable);
        let worst =
            if rows.iter().all(lacks) && heap.allocations == 0 { Quality::Unavailable } else { Quality::Incomplete };
        let footprint = self.memory.footprint.doubts(self.memory.spaces().next().is_none());
        let unseen = [unmapped_files(self.memory), self.bypass.in_tree(&self.whole)];
        for doubt in windows().flat_map(|window| &window.doubts).chain(&footprint).chain(unseen.iter().flatten()) {
            apply(&mut metrics, doubt, worst);
        }
        metrics
    }

    pub fn limit_for(&self, footprint_bytes: u64) -> u64 {
        suggested_limit(footprint_bytes, self.processes.most_threads, self.memory.footprint.buffers.most_descriptors)
    }

    fn of_window(&self, window: &Window, end: &Usage, heap: HeapCounts, cpu_ns: u64) -> Metrics {
        let others = [Metric::PeakFootprint, Metric::PeakLocked, Metric::PeakHeap];
        let peak_metrics = others.into_iter().chain(RESIDENT_PEAKS).chain(VIRTUAL_PEAKS);
        let peaks = peak_metrics.map(|metric| (metric, peak(window, metric)));
        let totals = [
            (Metric::HeapAllocations, heap.allocations),
            (Metric::HeapAllocated, heap.allocated),
            (Metric::HeapTemporary, heap.temporary),
            (Metric::HeapUnfreed, heap.unfreed),
            (Metric::WallTime, window.end_ns.unwrap_or(self.wall_ns) - window.start_ns),
        ];
        let mut cpu = Measurement::exact(Metric::CpuTime, cpu_ns);
        cpu.doubt(Quality::Approximate, &"a thread's last moments are not counted".into(), None);
        peaks
            .chain(totals.map(|(metric, value)| (metric, Measurement::exact(metric, value))))
            .chain(AT_END.map(|metric| (metric, Measurement::exact(metric, end.level(metric)))))
            .chain([(Metric::CpuTime, cpu)])
            .collect()
    }

    fn doubt_end(&self, metrics: &mut Metrics) {
        for (_, measurement) in metrics.iter_mut().filter(|(metric, _)| self.end.is_late && AT_END.contains(metric)) {
            measurement.doubt(Quality::Incomplete, &LATE_EXIT.into(), None);
        }
    }
}

fn peak(window: &Window, metric: Metric) -> Measurement {
    let Peak { bytes, at_ns } = window.peaks[metric];
    Measurement { at_ns: (bytes > 0).then_some(at_ns), ..Measurement::exact(metric, bytes) }
}

/// One address space has had this much of a counter, so the tree has too.
fn raise(peaks: &mut PerPeak<Peak>, counter: Counter, bytes: u64) {
    let metrics: &[Metric] = match counter {
        Counter::Anon => &[Metric::PeakAnon, Metric::PeakRss, Metric::PeakFootprint],
        Counter::Shmem => &[Metric::PeakShmem, Metric::PeakRss, Metric::PeakFootprint],
        Counter::File => &[Metric::PeakFile, Metric::PeakRss],
        Counter::Swap => &[Metric::PeakSwap, Metric::PeakFootprint],
        Counter::Hugetlb => &[Metric::PeakFootprint],
    };
    for &metric in metrics {
        peaks[metric].bytes = peaks[metric].bytes.max(bytes);
    }
}

/// Without charges, a memory file is out of sight once it is unmapped, though its pages may live on.
fn unmapped_files(memory: &Memory) -> Option<Doubt> {
    let files = memory.books.groups.iter().filter(|used| matches!(used.group, Group::File(_, FileKind::Memory)));
    let touched: i64 = files.map(|used| used.resident.highest).sum();
    let unseen = (touched as u64).saturating_sub(memory.whole.at_peak[Metric::PeakFootprint].shmem_bytes);
    (memory.footprint.sharing() == Sharing::Sampled && unseen > 0)
        .then_some(Doubt::UnmappedFiles { are_large: unseen > 1 << 20 })
}

/// The figures that the doubt touches become no worse than `worst` by it.
fn apply(metrics: &mut Metrics, doubt: &Doubt, worst: Quality) {
    let ((scope, quality), reason) = (doubt.effect(), doubt.to_string().into());
    for (_, measurement) in metrics.iter_mut().filter(|(metric, _)| scope.covers(**metric)) {
        measurement.doubt(quality.min(worst), &reason, doubt.error_bound());
    }
}
