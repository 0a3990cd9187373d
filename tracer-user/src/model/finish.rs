//! Making a profile from the model's present state. The model can go on afterwards.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::books::Group;
use super::footprint::{Sharing, suggested_limit};
use super::rows::Share;
use super::sites::HeapCounts;
use super::usage::{Gauge, Peak, PerPeak, RESIDENT_PEAKS, VIRTUAL_PEAKS, scale_to};
use super::{Model, warnings};
use crate::event::{Counter, Doubt, FileKind, Loss, Scope, StackId};
use crate::metric::{Measurement, Metric, Metrics, Quality, count};
use crate::profile::{
    Backend, CallTreeBuilder, Composition, Exit, FORMAT, MappingUse, NodeId, Process, Profile, Report, Settings,
    SharedFile, SizeClass, System, VERSION, View, label_processes,
};

const TOP_SITES: usize = 20;
const TOP_MAPPINGS: usize = 100;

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
    /// The highest levels in any one address space, kept apart from the events. They can only matter after a loss.
    pub highest_levels: Vec<(Counter, u64)>,
}

impl Model {
    /// `name` adds a stack's frames to the tree, and returns its innermost node.
    pub fn profile(
        &self,
        around: &Circumstances,
        name: impl FnMut(StackId, &mut CallTreeBuilder) -> NodeId,
    ) -> Profile {
        let wall_ns = around.end_ns.saturating_sub(self.start_ns.unwrap_or(around.end_ns)).max(self.now_ns);
        let doubts = self.shared_doubts(around);
        let heap_counts = self.heap_counts();
        let peaks = self.raised_peaks(around);
        let stacks = if around.settings.stacks { self.stacks(&peaks, name) } else { Default::default() };
        let heap_measured =
            !doubts.iter().any(|doubt| doubt.scope == Scope::Heap && doubt.quality == Quality::Unavailable);
        let honest =
            |parts: Composition| Composition { heap_bytes: parts.heap_bytes.filter(|_| heap_measured), ..parts };
        let with_parts = [
            Metric::PeakFootprint,
            Metric::PeakRss,
            Metric::PeakAnon,
            Metric::PeakFile,
            Metric::PeakShmem,
            Metric::PeakSwap,
        ];
        let processes = self.process_table(&doubts, &heap_counts, wall_ns);
        let root_exit = processes.iter().find_map(|process| process.exit.filter(|_| process.pid == processes[0].pid));
        let report = Report {
            format: FORMAT.to_owned(),
            version: VERSION,
            tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
            command: around.command.clone(),
            backend: around.backend,
            settings: around.settings,
            exit: Exit { oom_killed: !self.oom_kills.is_empty(), ..around.exit.or(root_exit).unwrap_or_default() },
            system: around.system.clone(),
            metrics: self.tree_metrics(&peaks, &doubts, &heap_counts, wall_ns),
            at_peak: with_parts.into_iter().map(|metric| (metric, honest(self.at_peak[metric]))).collect(),
            at_end: honest(self.at_end.unwrap_or(self.usage.composition())),
            processes,
            oom_kills: self.oom_kills.clone(),
            mappings: self.mapping_table(),
            shared_files: self.shared_files(),
            top_sites: BTreeMap::new(),
            allocation_sizes: self.size_classes(),
            unwinding: stacks.unwinding(around.guessed_stacks),
            scaled_down_bytes: stacks.scaled_down.clone(),
            lost_events: around.lost_events,
            warnings: Vec::new(),
        };
        let mut profile = Profile {
            report,
            timeline: self.timeline.samples(wall_ns),
            calls: stacks.calls,
            owners: self.owners.list.clone(),
            sites: stacks.sites,
        };
        for &metric in Metric::ALL {
            if around.settings.stacks && metric.has_stacks() && profile.report.value(metric).is_some() {
                let sites = profile.top_sites(View { metric, blame: around.settings.blame }, TOP_SITES);
                profile.report.top_sites.insert(metric, sites);
            }
        }
        profile.report.warnings = warnings::about(&profile, &self.runtimes);
        profile
    }

    /// The doubts that hold for every process.
    fn shared_doubts(&self, around: &Circumstances) -> Vec<Doubt> {
        let lost = self.losses.iter().map(|loss| {
            let scope = match loss {
                Loss::Heap => Scope::Heap,
                Loss::Levels => Scope::Resident,
                Loss::Mappings => Scope::Virtual,
                Loss::Processes => Scope::Everything,
            };
            Doubt::new(scope, Quality::Incomplete, format!("{} events were lost", count(around.lost_events)))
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

    /// For each row. What a live program has allocated counts as unfreed.
    fn heap_counts(&self) -> Vec<HeapCounts> {
        let mut counts: Vec<_> = self.rows.iter().map(|row| row.heap_counts).collect();
        for member in self.members.values() {
            let live = member.space.heap_counts;
            counts[member.row as usize] =
                HeapCounts { unfreed: live.unfreed + member.space.usage[Gauge::Heap], ..live };
        }
        counts
    }

    fn tree_metrics(
        &self,
        peaks: &PerPeak<Peak>,
        shared: &[Doubt],
        heap_counts: &[HeapCounts],
        wall_ns: u64,
    ) -> Metrics {
        let heap = heap_counts.iter().fold(HeapCounts::default(), |sum, counts| HeapCounts {
            allocations: sum.allocations + counts.allocations,
            allocated: sum.allocated.saturating_add(counts.allocated),
            temporary: sum.temporary + counts.temporary,
            unfreed: sum.unfreed.saturating_add(counts.unfreed),
        });
        let mut metrics = measurements(peaks, heap, wall_ns, self.rows.iter().map(|row| row.cpu_ns).sum());
        let mut limit = Measurement::exact(
            Metric::SuggestedLimit,
            suggested_limit(peaks[Metric::PeakFootprint].bytes, self.most_threads),
        );
        limit.doubt(Quality::Approximate, &"a formula, not a proof; `tracer fit` proves a limit".into(), None);
        metrics.insert(Metric::SuggestedLimit, limit);

        // What one process lacks leaves the tree's figure a lower bound, unless every process lacks it.
        let unmeasured = |doubt: &Doubt| doubt.quality == Quality::Unavailable;
        let none_measured = self.rows.iter().all(|row| row.doubts.iter().any(unmeasured)) && heap.allocations == 0;
        let own = self.rows.iter().flat_map(|row| &row.doubts).map(|doubt| match doubt.quality {
            Quality::Unavailable if !none_measured => Doubt { quality: Quality::Incomplete, ..doubt.clone() },
            _ => doubt.clone(),
        });
        let footprint = self.footprint.doubts(self.members.is_empty()).into_iter().chain(self.unmapped_shared_doubt());
        apply(&mut metrics, &shared.iter().cloned().chain(own).chain(footprint).collect::<Vec<_>>());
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

    fn process_table(&self, shared: &[Doubt], heap_counts: &[HeapCounts], wall_ns: u64) -> Vec<Process> {
        let rows = self.rows.iter().zip(heap_counts).zip(self.shares()).enumerate();
        let mut processes: Vec<Process> = rows
            .map(|(id, ((row, &heap), share_at_peak_bytes))| {
                let mut metrics =
                    measurements(&row.peaks, heap, row.end_ns.unwrap_or(wall_ns) - row.start_ns, row.cpu_ns);
                apply(&mut metrics, shared.iter().chain(&row.doubts));
                Process {
                    id: id as u32,
                    parent_id: row.parent,
                    pid: row.pid,
                    command: row.command.clone(),
                    executable: row.executable.clone(),
                    label: String::new(),
                    started_by: row.started_by,
                    start_ns: row.start_ns,
                    end_ns: row.end_ns,
                    exit: row.exit,
                    metrics,
                    inherited_bytes: row.inherited_bytes,
                    share_at_peak_bytes,
                }
            })
            .collect();
        label_processes(&mut processes);
        processes
    }

    /// Each row's part of the footprint at its peak. Pages that rows share are divided among them.
    fn shares(&self) -> Vec<Option<u64>> {
        let (epoch, parts) = (self.books.sites.epochs[Metric::PeakFootprint], self.at_peak[Metric::PeakFootprint]);
        let mut shares: Vec<Share> = self.rows.iter().map(|row| row.share_at_peak.get(epoch, row.share)).collect();
        scale_to(shares.iter_mut().map(|share| &mut share.anon), parts.anon_bytes);
        let mapped = shares.iter().map(|share| share.shmem).sum::<u64>().min(parts.shmem_bytes + parts.hugetlb_bytes);
        scale_to(shares.iter_mut().map(|share| &mut share.shmem), mapped);
        let at_ns = self.peaks[Metric::PeakFootprint].at_ns;
        let share = |(row, share): (&super::Row, Share)| {
            let bytes = share.anon + share.shmem + share.other;
            (bytes > 0 || (row.start_ns..row.end_ns.unwrap_or(u64::MAX)).contains(&at_ns)).then_some(bytes)
        };
        self.rows.iter().zip(shares).map(share).collect()
    }

    fn mapping_table(&self) -> Vec<MappingUse> {
        let mut table: Vec<_> = (self.books.groups.iter().filter(|used| used.mapped.highest > 0))
            .map(|used| MappingUse {
                name: match used.group {
                    Group::File(file, _) | Group::Image(file, _) => self.paths[file.0 as usize].clone(),
                    Group::Kind(name) => name.to_owned(),
                },
                file_backed: matches!(used.group, Group::File(_, FileKind::Disk) | Group::Image(_, FileKind::Disk)),
                peak_mapped_bytes: used.mapped.highest as u64,
                peak_resident_bytes: used.resident.highest as u64,
            })
            .collect();
        table.sort_by_key(|used| Reverse((used.peak_resident_bytes, used.peak_mapped_bytes)));
        table.truncate(TOP_MAPPINGS);
        table
    }

    fn shared_files(&self) -> Vec<SharedFile> {
        let epoch = self.books.sites.epochs[Metric::PeakFootprint];
        let mut files: Vec<_> = (self.footprint.files.iter())
            .map(|(id, file)| SharedFile {
                path: self.paths[id.0 as usize].clone(),
                bytes: file.at_peak.get(epoch, file.bytes),
                writer_id: file.writer,
            })
            .filter(|file| file.bytes > 0)
            .collect();
        files.sort_by(|first, second| (second.bytes, &first.path).cmp(&(first.bytes, &second.path)));
        files.truncate(TOP_MAPPINGS);
        files
    }

    fn size_classes(&self) -> Vec<SizeClass> {
        let classes = self.books.size_classes.iter().enumerate().filter(|&(_, &allocations)| allocations > 0);
        classes
            .map(|(bits, &allocations)| SizeClass { up_to_bytes: 2u64.saturating_pow(bits as u32), allocations })
            .collect()
    }
}

fn measurements(peaks: &PerPeak<Peak>, heap: HeapCounts, wall_ns: u64, cpu_ns: u64) -> Metrics {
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
        .chain([(Metric::CpuTime, cpu)])
        .collect()
}

fn apply<'a>(metrics: &mut Metrics, doubts: impl IntoIterator<Item = &'a Doubt>) {
    for doubt in doubts {
        for (_, measurement) in metrics.iter_mut().filter(|(metric, _)| doubt.scope.covers(**metric)) {
            measurement.doubt(doubt.quality, &doubt.reason, doubt.error_bound);
        }
    }
}
