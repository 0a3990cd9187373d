//! The window of the whole trace, with its clock, its present levels and its timeline.

use super::older_files::OlderFiles;
use super::window::{Epoch, Gauge, PerPeak, Timeline, Usage, Window};
use crate::metric::Metric;
use crate::profile::{Composition, Sample};

#[derive(Default)]
pub struct Whole {
    /// `CLOCK_MONOTONIC` at the start of the first process.
    origin_ns: Option<u64>,
    /// From then.
    pub now_ns: u64,
    /// Its doubts hold for every process.
    pub window: Window,
    /// Summed over the address spaces.
    pub usage: Usage,
    /// Each page counted once.
    pub parts: Composition,
    pub at_peak: PerPeak<Composition>,
    pub timeline: Timeline,
    /// Of the latest start.
    pub start_began_ns: u64,
    /// Of the footprint.
    pub highest_in_start: u64,
    pub lowest_since_kill: u64,
    pub older_files: OlderFiles,
    /// The highest sum of those and the footprint.
    pub highest_with_files: u64,
    /// The same since the cgroup has had its present limit.
    pub highest_under_limit: u64,
}

impl Whole {
    pub fn start(&mut self, time_ns: u64) {
        self.origin_ns.get_or_insert(time_ns);
    }

    /// A time of `CLOCK_MONOTONIC` as one from the start. `None` until there has been a start.
    #[inline]
    pub fn since_start(&self, time_ns: u64) -> Option<u64> {
        self.origin_ns.map(|origin_ns| time_ns.saturating_sub(origin_ns))
    }

    /// Threads stamp their events just before they queue them, so times can be slightly out of order.
    #[inline]
    pub fn pass_time(&mut self, time_ns: u64) {
        self.now_ns = self.now_ns.max(self.since_start(time_ns).unwrap_or(0));
    }

    #[inline]
    pub fn is_at_peak(&self, metric: Metric) -> bool {
        let level = if metric.is_footprint() { self.parts.footprint_bytes() } else { self.usage.level(metric) };
        level == self.window.peaks[metric].bytes
    }

    /// Looks for a new peak. One advances its epoch, by which everything else remembers that moment.
    #[inline(always)]
    pub fn observe(&mut self, metric: Metric, epochs: &mut PerPeak<Epoch>) {
        if self.window.peaks[metric].observe(self.usage.level(metric), self.now_ns) {
            self.at_peak[metric] = self.usage.composition();
            epochs[metric].advance();
        }
    }

    /// Makes the present the moment of a peak that it equals, since more is known of its pages now.
    pub fn retake(&mut self, metric: Metric, epochs: &mut PerPeak<Epoch>) {
        epochs[metric].advance();
        if metric.is_footprint() {
            self.at_peak[metric] = Composition { heap_bytes: Some(self.usage[Gauge::Heap]), ..self.parts };
        }
    }

    #[inline]
    pub fn observe_older_files(&mut self) {
        let bytes = self.parts.footprint_bytes() + self.older_files.beside(&self.parts);
        self.highest_with_files = self.highest_with_files.max(bytes);
        self.highest_under_limit = self.highest_under_limit.max(bytes);
    }

    /// The present levels are taken to have been there from the start.
    pub fn forget_past(&mut self) {
        (self.highest_in_start, self.highest_with_files, self.highest_under_limit) = (0, 0, 0);
        self.timeline.forget_past();
    }

    pub fn observe_footprint(&mut self, parts: Composition, epochs: &mut PerPeak<Epoch>) {
        self.parts = parts;
        self.highest_in_start = self.highest_in_start.max(parts.footprint_bytes());
        self.lowest_since_kill = self.lowest_since_kill.min(parts.footprint_bytes());
        self.observe_older_files();
        if self.window.peaks[Metric::PeakFootprint].observe(parts.footprint_bytes(), self.now_ns) {
            self.retake(Metric::PeakFootprint, epochs);
        }
        self.window.peaks[Metric::PeakLocked].observe(parts.locked_bytes, self.now_ns);
        self.window.peaks[Metric::PeakKernel].observe(parts.kernel_bytes, self.now_ns);
        self.timeline.record(Sample {
            at_ns: self.now_ns,
            footprint_bytes: parts.footprint_bytes(),
            anon_bytes: self.usage[Gauge::Anon],
            shmem_bytes: self.usage[Gauge::Shmem],
            file_bytes: self.usage[Gauge::File],
            heap_bytes: self.usage[Gauge::Heap],
        });
    }
}
