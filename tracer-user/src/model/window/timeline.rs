//! Memory over time, in a bounded number of stretches that double in length as the trace goes on.

use crate::profile::Sample;

const MAX_STRETCHES: usize = 2048;
const FIRST_STRETCH_NS: u64 = 1 << 14;

pub struct Timeline {
    stretch_ns: u64,
    samples: Vec<Sample>,
    /// The levels since the last change, which last until the next.
    latest: Sample,
}

fn highest(first: &Sample, second: &Sample) -> Sample {
    Sample {
        at_ns: first.at_ns,
        footprint_bytes: first.footprint_bytes.max(second.footprint_bytes),
        anon_bytes: first.anon_bytes.max(second.anon_bytes),
        shmem_bytes: first.shmem_bytes.max(second.shmem_bytes),
        file_bytes: first.file_bytes.max(second.file_bytes),
        heap_bytes: first.heap_bytes.max(second.heap_bytes),
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self { stretch_ns: FIRST_STRETCH_NS, samples: Vec::new(), latest: Sample::default() }
    }
}

impl Timeline {
    #[inline]
    pub fn record(&mut self, sample: Sample) {
        let last = self.stretch_at(sample.at_ns);
        *last = highest(last, &sample);
        self.latest = sample;
    }

    /// The other levels stay as they are.
    #[inline]
    pub fn record_heap(&mut self, at_ns: u64, bytes: u64) {
        let last = self.stretch_at(at_ns);
        last.heap_bytes = last.heap_bytes.max(bytes);
        self.latest.heap_bytes = bytes;
    }

    pub fn forget_past(&mut self) {
        self.samples.clear();
    }

    /// Time never goes back.
    #[inline]
    fn stretch_at(&mut self, at_ns: u64) -> &mut Sample {
        if at_ns >= self.samples.len() as u64 * self.stretch_ns {
            self.extend_to(at_ns);
        }
        self.samples.last_mut().expect("the timeline reaches that time")
    }

    #[cold]
    fn extend_to(&mut self, at_ns: u64) {
        while at_ns / self.stretch_ns >= MAX_STRETCHES as u64 {
            self.samples = self.samples.chunks(2).map(|pair| highest(&pair[0], &pair[pair.len() - 1])).collect();
            self.stretch_ns *= 2;
        }
        for index in self.samples.len() as u64..=at_ns / self.stretch_ns {
            self.samples.push(Sample { at_ns: index * self.stretch_ns, ..self.latest });
        }
    }

    /// The stretches up to `end_ns`, with equal neighbours joined.
    pub fn samples(&self, end_ns: u64) -> Vec<Sample> {
        let mut samples = self.samples.clone();
        let next_ns = samples.len() as u64 * self.stretch_ns;
        if next_ns < end_ns {
            samples.push(Sample { at_ns: next_ns, ..self.latest });
        }
        samples.dedup_by(|later, earlier| Sample { at_ns: earlier.at_ns, ..*later } == *earlier);
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_stay_bounded_and_keep_a_short_spike() {
        let mut timeline = Timeline::default();
        for second in 0..36_000 {
            let anon_bytes = if second == 777 { 1 << 30 } else { second };
            timeline.record(Sample { at_ns: second * 1_000_000_000, anon_bytes, ..Sample::default() });
        }
        let samples = timeline.samples(36_000_000_000_000);
        assert!((1000..=MAX_STRETCHES + 1).contains(&samples.len()));
        let spike = samples.iter().position(|sample| sample.anon_bytes == 1 << 30).unwrap();
        assert!((samples[spike].at_ns..samples[spike + 1].at_ns).contains(&777_000_000_000));
    }
}
