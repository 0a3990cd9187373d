//! The metrics of the tree and of each process, with the doubts about them.

use super::books::Group;
use super::footprint::{Sharing, suggested_limit};
use super::sites::HeapCounts;
use super::usage::{Gauge, Peak, PerPeak, RESIDENT_PEAKS, Usage, VIRTUAL_PEAKS};
use super::{Circumstances, Model, Moment};
use crate::event::{Counter, Doubt, FileKind, Loss, Scope};
use crate::metric::{Measurement, Metric, Metrics, Quality, count};
use crate::profile::{AT_END, OomKill};

/// What the metrics are made of.
pub struct Totals<'a> {
    pub wall_ns: u64,
    /// After a loss, they can be above the model's own.
    pub peaks: PerPeak<Peak>,
    /// Those that hold for every process.
    pub doubts: Vec<Doubt>,
    /// For each row.
    heap_counts: Vec<HeapCounts>,
    end: &'a Moment,
}

impl Model {
    pub(super) fn totals<'a>(&self, end: &'a Moment, around: &Circumstances) -> Totals<'a> {
        Totals {
            wall_ns: around.end_ns.saturating_sub(self.start_ns.unwrap_or(around.end_ns)).max(self.now_ns),
            peaks: self.raised_peaks(around),
            doubts: self.shared_doubts(around),
            heap_counts: self.heap_counts(),
            end,
        }
    }

    pub(super) fn row_metrics(&self, id: u32, totals: &Totals) -> Metrics {
        let (row, end) = (&self.rows[id as usize], totals.end.usage_of(id));
        let wall_ns = row.end_ns.unwrap_or(totals.wall_ns) - row.start_ns;
        let mut metrics = measurements(&row.peaks, &end, totals.heap_counts[id as usize], wall_ns, row.cpu_ns);
        apply(&mut metrics, totals.doubts.iter().chain(&row.doubts), totals.end);
        metrics
    }

    fn shared_doubts(&self, around: &Circumstances) -> Vec<Doubt> {
        let lost = self.losses.iter().map(|loss| {
            Doubt::new(loss.scope(), Quality::Incomplete, format!("{} events were lost", count(around.lost_events)))
        });
        lost.chain(self.doubts.iter().cloned()).collect()
    }

    fn raised_peaks(&self, around: &Circumstances) -> PerPeak<Peak> {
        let mut peaks = self.peaks.clone();
        let lost = self.losses.contains(&Loss::Levels) || self.losses.contains(&Loss::Processes);
        for &(counter, bytes) in around.highest_levels.iter().filter(|_| lost) {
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
        peaks
    }

    /// What a live program has allocated counts as unfreed.
    fn heap_counts(&self) -> Vec<HeapCounts> {
        let mut counts: Vec<_> = self.rows.iter().map(|row| row.heap_counts).collect();
        for member in self.members.values() {
            let live = member.space.heap_counts;
            counts[member.row as usize] =
                HeapCounts { unfreed: live.unfreed + member.space.usage[Gauge::Heap], ..live };
        }
        counts
    }

    pub(super) fn tree_metrics(&self, Totals { wall_ns, peaks, doubts, heap_counts, end }: &Totals) -> Metrics {
        let heap = heap_counts.iter().fold(self.retired.heap_counts, HeapCounts::plus);
        let cpu_ns = self.retired.cpu_ns + self.rows.iter().map(|row| row.cpu_ns).sum::<u64>();
        let mut metrics = measurements(peaks, &end.usage, heap, *wall_ns, cpu_ns);
        metrics.insert(Metric::EndFootprint, Measurement::exact(Metric::EndFootprint, end.parts.footprint_bytes()));
        let mut limit = Measurement::exact(
            Metric::SuggestedLimit,
            suggested_limit(peaks[Metric::PeakFootprint].bytes, self.most_threads),
        );
        limit.doubt(Quality::Approximate, &"a formula, not a proof; `tracer fit` proves a limit".into(), None);
        if !self.oom_kills.is_empty() {
            limit.doubt(Quality::Incomplete, &OomKill::DOUBT.into(), None);
        }
        metrics.insert(Metric::SuggestedLimit, limit);

        // What one process lacks leaves the tree's figure a lower bound, unless every process lacks it.
        let unmeasured = |doubt: &Doubt| doubt.quality == Quality::Unavailable;
        let none_measured = self.rows.iter().all(|row| row.doubts.iter().any(unmeasured)) && heap.allocations == 0;
        let own = self.rows.iter().flat_map(|row| &row.doubts).chain(&self.retired.doubts);
        let own = own.map(|doubt| match doubt.quality {
            Quality::Unavailable if !none_measured => Doubt { quality: Quality::Incomplete, ..doubt.clone() },
            _ => doubt.clone(),
        });
        let footprint = self.footprint.doubts(self.members.is_empty()).into_iter().chain(self.unmapped_shared_doubt());
        apply(&mut metrics, &doubts.iter().cloned().chain(own).chain(footprint).collect::<Vec<_>>(), end);
        metrics
    }

    /// Without charges, a memory file is out of sight once it is unmapped, though its pages may live on.
    fn unmapped_shared_doubt(&self) -> Option<Doubt> {
        let memory_files =
            self.books.groups.iter().filter(|used| matches!(used.group, Group::File(_, FileKind::Memory)));
        let touched: i64 = memory_files.map(|used| used.resident.highest).sum();
        let unseen = (touched as u64).saturating_sub(self.at_peak[Metric::PeakFootprint].shmem_bytes);
        (self.footprint.sharing() == Sharing::Sampled && unseen > 0).then(|| {
            let reason = "memory files that the job filled through a mapping cannot be seen once they are unmapped";
            let quality = if unseen > 1 << 20 { Quality::Incomplete } else { Quality::Approximate };
            Doubt::new(Scope::Footprint, quality, reason)
        })
    }
}

fn measurements(peaks: &PerPeak<Peak>, end: &Usage, heap: HeapCounts, wall_ns: u64, cpu_ns: u64) -> Metrics {
    let peak_metrics = [Metric::PeakFootprint, Metric::PeakHeap].into_iter().chain(RESIDENT_PEAKS).chain(VIRTUAL_PEAKS);
    let peaks = peak_metrics.map(|metric| {
        let Peak { bytes, at_ns } = peaks[metric];
        (metric, Measurement { at_ns: (bytes > 0).then_some(at_ns), ..Measurement::exact(metric, bytes) })
    });
    let totals = [
        (Metric::HeapAllocations, heap.allocations),
        (Metric::HeapAllocated, heap.allocated),
        (Metric::HeapTemporary, heap.temporary),
        (Metric::HeapUnfreed, heap.unfreed),
        (Metric::WallTime, wall_ns),
    ];
    let mut cpu = Measurement::exact(Metric::CpuTime, cpu_ns);
    cpu.doubt(Quality::Approximate, &"a thread's last moments are not counted".into(), None);
    peaks
        .chain(totals.map(|(metric, value)| (metric, Measurement::exact(metric, value))))
        .chain(AT_END.map(|metric| (metric, Measurement::exact(metric, end.level(metric)))))
        .chain([(Metric::CpuTime, cpu)])
        .collect()
}

fn apply<'a>(metrics: &mut Metrics, doubts: impl IntoIterator<Item = &'a Doubt>, end: &Moment) {
    for (_, measurement) in metrics.iter_mut().filter(|(metric, _)| end.is_late && AT_END.contains(metric)) {
        measurement.doubt(Quality::Incomplete, &"the exit was reported after the release of the memory".into(), None);
    }
    for doubt in doubts {
        for (_, measurement) in metrics.iter_mut().filter(|(metric, _)| doubt.scope.covers(**metric)) {
            measurement.doubt(doubt.quality, &doubt.reason, doubt.error_bound);
        }
    }
}
